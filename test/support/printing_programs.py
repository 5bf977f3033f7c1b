"""Programs in upstream's dialects. Each ``show`` is followed by what it must print."""

import re

HELPERS = """
memref.global "private" @table : memref<2x4xi32> = dense<[[0, 1, 2, 3], [4, 5, 6, 7]]>
func.func private @fibonacci(%n: index) -> index {
  %c1 = arith.constant 1 : index
  %small = arith.cmpi ule, %n, %c1 : index
  cf.cond_br %small, ^done(%n : index), ^recurse
^recurse:
  %m = arith.subi %n, %c1 : index
  %k = arith.subi %m, %c1 : index
  %a = func.call @fibonacci(%m) : (index) -> index
  %b = func.call @fibonacci(%k) : (index) -> index
  %sum = arith.addi %a, %b : index
  cf.br ^done(%sum : index)
^done(%result: index):
  return %result : index
}"""
START = "".join(f"%c{n} = arith.constant {n} : index\n" for n in range(8)) + (
    """%nine = arith.constant 9 : i32
    %table = memref.get_global @table : memref<2x4xi32>
    %v = arith.constant dense<[1, 2, 3, 4]> : vector<4xi32>
    %m = arith.constant dense<[[1, 2, 3], [4, 5, 6]]> : vector<2x3xi32>
    %t = arith.constant dense<[[1, 2, 3], [4, 5, 6]]> : tensor<2x3xi32>
    """
)

PROGRAMS = {
    "recursion and blocks": """
        %r = func.call @fibonacci(%c7) : (index) -> index
        show %r : index  // 13
        %s = scf.execute_region -> index {
          cf.switch %nine : i32, [default: ^other, 3: ^end(%c1 : index), 9: ^end(%r : index)]
        ^other:
          cf.br ^end(%c0 : index)
        ^end(%x: index):
          scf.yield %x : index }
        show %s : index  // 13""",
    "carried values swap at once": """
        %r:2 = scf.for %i = %c0 to %c5 step %c2 iter_args(%a = %c1, %b = %c7) -> (index, index) {
          scf.yield %b, %a : index, index }
        show %r#0 : index  // 7
        show %r#1 : index  // 1""",
    "while, if and switch": """
        %r = scf.while (%x = %c1) : (index) -> index {
          %small = arith.cmpi slt, %x, %c7 : index
          %y = arith.muli %x, %c3 : index
          scf.condition(%small) %y : index
        } do {
        ^bb0(%z: index):
          scf.yield %z : index }
        show %r : index  // 27
        %s = scf.index_switch %r -> index
          case 2 { scf.yield %c2 : index }
          case 27 { scf.yield %c5 : index }
          default { scf.yield %c0 : index }
        show %s : index  // 5""",
    "parallel reductions": """
        %r = scf.parallel (%i, %j) = (%c1, %c0) to (%c4, %c5) step (%c1, %c2) init (%c7) -> index {
          %x = arith.muli %i, %j : index
          scf.reduce(%x : index) {
          ^bb0(%a: index, %b: index):
            %sum = arith.addi %a, %b : index
            scf.reduce.return %sum : index } }
        show %r : index  // 43
        %s:2 = affine.parallel (%i, %j) = (0, 1) to (2, min(4, 3)) reduce ("muli", "ori")
            -> (i32, i32) {
          %x = affine.load %table[%i, %j] : memref<2x4xi32>
          affine.yield %x, %x : i32, i32 }
        show %s#0 : i32  // 60
        show %s#1 : i32  // 7""",
    "affine divisions round down": """
        affine.for %i = 0 to 2 {
          affine.if affine_set<(d) : (d - 1 == 0)>(%i) {
            %r = affine.apply affine_map<(d) -> ((d - 8) mod 3 + (d - 8) floordiv 3 + 9)>(%i)
            show %r : index  // 8
            %s = affine.max affine_map<(d)[s] -> ((d + s) ceildiv 3, d)>(%i)[%c6]
            show %s : index  // 3
          } }""",
    "views share memory": """
        %column = memref.subview %table[0, %c2] [2, 1] [1, 1]
          : memref<2x4xi32> to memref<2xi32, strided<[4], offset: ?>>
        %old = memref.atomic_rmw addi %nine, %column[%c1]
          : (i32, memref<2xi32, strided<[4], offset: ?>>) -> i32
        show %old : i32  // 6
        %flat = memref.collapse_shape %table [[0, 1]] : memref<2x4xi32> into memref<8xi32>
        %r = vector.load %flat[%c4] : memref<8xi32>, vector<4xi32>
        show %r : vector<4xi32>  // ( 4, 5, 15, 7 )
        %base, %offset, %size, %stride = memref.extract_strided_metadata %column
          : memref<2xi32, strided<[4], offset: ?>> -> memref<i32>, index, index, index
        show %offset : index  // 2
        %odd = memref.reinterpret_cast %base to offset: [1], sizes: [4], strides: [2]
          : memref<i32> to memref<4xi32, strided<[2], offset: 1>>
        %copy = memref.alloc() : memref<4xi32>
        memref.copy %odd, %copy : memref<4xi32, strided<[2], offset: 1>> to memref<4xi32>
        %s = affine.vector_load %copy[0] : memref<4xi32>, vector<4xi32>
        show %s : vector<4xi32>  // ( 1, 3, 5, 7 )""",
    "transfers pad, mask and transpose": """
        %r = vector.transfer_read %table[%c0, %c2], %nine
          {permutation_map = affine_map<(i, j) -> (j, i)>} : memref<2x4xi32>, vector<3x2xi32>
        show %r : vector<3x2xi32>  // ( ( 2, 6 ), ( 3, 7 ), ( 9, 9 ) )
        %mask = vector.create_mask %c2 : vector<4xi1>
        vector.transfer_write %v, %table[%c1, %c1], %mask : vector<4xi32>, memref<2x4xi32>
        vector.maskedstore %table[%c0, %c2], %mask, %v
          : memref<2x4xi32>, vector<4xi1>, vector<4xi32>
        %s = vector.transfer_read %table[%c0, %c0], %nine : memref<2x4xi32>, vector<2x4xi32>
        show %s : vector<2x4xi32>  // ( ( 0, 1, 1, 2 ), ( 4, 1, 2, 7 ) )
        %g = vector.gather %table[%c1, %c1] [%v], %mask, %v
          : memref<2x4xi32>, vector<4xi32>, vector<4xi1>, vector<4xi32> into vector<4xi32>
        show %g : vector<4xi32>  // ( 2, 7, 3, 4 )""",
    "vectors' shapes": """
        %a = vector.shuffle %v, %v [7, 0, 5] : vector<4xi32>, vector<4xi32>
        %b = vector.insert %a, %m[1] : vector<3xi32> into vector<2x3xi32>
        %c = vector.transpose %b, [1, 0] : vector<2x3xi32> to vector<3x2xi32>
        %d = vector.extract_strided_slice %c {offsets = [1], sizes = [2], strides = [1]}
          : vector<3x2xi32> to vector<2x2xi32>
        show %d : vector<2x2xi32>  // ( ( 2, 1 ), ( 3, 2 ) )
        %e = vector.extract %d[1, %c0] : i32 from vector<2x2xi32>
        %f = vector.broadcast %e : i32 to vector<1xi32>
        %g = vector.bitcast %f : vector<1xi32> to vector<2xi16>
        show %g : vector<2xi16>  // ( 3, 0 )""",
    "vectors' reductions": """
        %r = vector.reduction <mul>, %v, %nine : vector<4xi32> into i32
        show %r : i32  // 216
        %row = vector.extract %m[0] : vector<3xi32> from vector<2x3xi32>
        %zero = arith.constant dense<0> : vector<2xi32>
        %p = vector.contract {indexing_maps = [affine_map<(i, j) -> (i, j)>,
          affine_map<(i, j) -> (j)>, affine_map<(i, j) -> (i)>],
          iterator_types = ["parallel", "reduction"]} %m, %row, %zero
          : vector<2x3xi32>, vector<3xi32> into vector<2xi32>
        %o = vector.outerproduct %p, %row, %m : vector<2xi32>, vector<3xi32>
        show %o : vector<2x3xi32>  // ( ( 15, 30, 45 ), ( 36, 69, 102 ) )""",
    "tensors are values": """
        %a = tensor.insert %nine into %t[%c0, %c1] : tensor<2x3xi32>
        %r = scf.forall (%i) in (2) shared_outs(%out = %t) -> tensor<2x3xi32> {
          %j = arith.subi %c1, %i : index
          %row = tensor.extract_slice %a[%i, 0] [1, 3] [1, 1] : tensor<2x3xi32> to tensor<3xi32>
          scf.forall.in_parallel {
            tensor.parallel_insert_slice %row into %out[%j, 0] [1, 3] [1, 1]
              : tensor<3xi32> into tensor<2x3xi32> } }
        %sum = arith.addi %r, %t : tensor<2x3xi32>
        %p = tensor.pad %sum low[0, 1] high[0, 0] {
        ^bb0(%i: index, %j: index):
          %x = arith.index_cast %i : index to i32
          tensor.yield %x : i32 } : tensor<2x3xi32> to tensor<2x4xi32>
        %s = vector.transfer_read %p[%c0, %c0], %nine : tensor<2x4xi32>, vector<2x4xi32>
        show %s : vector<2x4xi32>  // ( ( 0, 5, 7, 9 ), ( 1, 5, 14, 9 ) )""",
    "linalg on memory that overlaps runs in order": """
        %all = memref.alloc() : memref<41xi32>
        linalg.fill ins(%nine : i32) outs(%all : memref<41xi32>)
        %from = memref.subview %all[0] [40] [1] : memref<41xi32> to memref<40xi32, strided<[1]>>
        %to = memref.subview %all[1] [40] [1]
          : memref<41xi32> to memref<40xi32, strided<[1], offset: 1>>
        linalg.generic {indexing_maps = [affine_map<(i) -> (i)>, affine_map<(i) -> (i)>],
          iterator_types = ["parallel"]} ins(%from : memref<40xi32, strided<[1]>>)
          outs(%to : memref<40xi32, strided<[1], offset: 1>>) {
        ^bb0(%a: i32, %b: i32):
          %sum = arith.addi %a, %b : i32
          linalg.yield %sum : i32 }
        %r = affine.load %all[40] : memref<41xi32>
        show %r : i32  // 369""",
}


def text_of(name):
    body = PROGRAMS[name].replace("show ", "vector.print ")
    return f"{HELPERS}\nfunc.func @main() {{\n{START}{body}\nreturn\n}}"


def expected(name):
    return re.findall(r"// (.*)", PROGRAMS[name])
