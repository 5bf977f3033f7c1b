"""How ``nn-raise-formulas`` finds the operations of ``nn`` in an expression."""
