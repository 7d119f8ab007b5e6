"""From a table to checked columns, formulas and design matrices."""
