"""How far to trust a fit: the verdict, the error budget, the certificate and what to measure next."""
