"""Vector fields behind one interface, and the expressions they are made of."""
