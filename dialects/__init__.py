"""Operations, their verifiers and syntax, and the interpreter that defines their meaning."""
