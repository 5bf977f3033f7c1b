"""How ``nn-raise-formulas`` finds the operations of ``nn`` in a formula."""
