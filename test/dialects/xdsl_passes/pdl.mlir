// RUN: lamina-opt %s -p convert-pdl-to-pdl-interp | lamina-opt | filecheck %s

// CHECK: pdl_interp.func @matcher
// CHECK: pdl_interp.record_match
pdl.pattern : benefit(1) {
  %x = pdl.operand
  %type = pdl.type
  %op = pdl.operation "arith.andi"(%x, %x : !pdl.value, !pdl.value) -> (%type : !pdl.type)
  pdl.rewrite %op {
    pdl.replace %op with (%x : !pdl.value)
  }
}
