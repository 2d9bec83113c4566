"""Other tools' formats: PEtab problems in, and SBML models out."""
