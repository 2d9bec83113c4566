"""The steps behind `eqdisc.read`: formats → layout → a `Table` → numerals and clock → roles."""
