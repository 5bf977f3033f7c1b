; The steps that run no kernel: they count a loop, move a buffer or take a branch.
;
; Their registers are entries of a job's `bases`, after those of the inputs and outputs. One holds
; either a loop's counter or the address of a slot, and so serves as an operand's region.

%Control = type {
  i64,                                            ; 0: kind
  i64, i64,                                       ; 1, 2: steps to move on by if true, and if false
  [0 x i64]                                       ; 3: arguments, which depend on the kind
}

; Does one such step, and returns how many steps on the next one lies.
define i64 @lamina_control(ptr %registers, ptr %control) {
entry:
  %kind = load i64, ptr %control
  %arguments = getelementptr %Control, ptr %control, i32 0, i32 3
  switch i64 %kind, label %go [ i64 1, label %count  i64 2, label %test  i64 3, label %select ]
count:
  %is_below = call i1 @count(ptr %registers, ptr %arguments)
  br label %go
test:
  %flag.at = call ptr @address_of(ptr %registers, ptr %arguments)
  %flag = load i8, ptr %flag.at
  %is_set = icmp ne i8 %flag, 0
  br label %go
select:
  call void @select_slot(ptr %registers, ptr %arguments)
  br label %go
go:
  %holds = phi i1 [ true, %entry ], [ %is_below, %count ], [ %is_set, %test ], [ true, %select ]
  %field = select i1 %holds, i64 1, i64 2
  %distance.at = getelementptr i64, ptr %control, i64 %field
  %distance = load i64, ptr %distance.at
  ret i64 %distance
}

; Sets a counter to 0 or adds 1 to it, and says whether it is then below the limit.
define internal i1 @count(ptr %registers, ptr %arguments) {
  %fields = load [3 x i64], ptr %arguments
  %counter = extractvalue [3 x i64] %fields, 0
  %continues = extractvalue [3 x i64] %fields, 1
  %limit = extractvalue [3 x i64] %fields, 2
  %counter.at = getelementptr i64, ptr %registers, i64 %counter
  %old = load i64, ptr %counter.at
  %following = add i64 %old, 1
  %new = mul i64 %following, %continues
  store i64 %new, ptr %counter.at
  %is_below = icmp slt i64 %new, %limit
  ret i1 %is_below
}

; Points a region at slot `(start + stride * counter) mod slots` of a buffer.
define internal void @select_slot(ptr %registers, ptr %arguments) {
  %buffer = call ptr @address_of(ptr %registers, ptr %arguments)
  %fields = load [8 x i64], ptr %arguments
  %region = extractvalue [8 x i64] %fields, 2
  %counter = extractvalue [8 x i64] %fields, 3
  %start = extractvalue [8 x i64] %fields, 4
  %stride = extractvalue [8 x i64] %fields, 5
  %slots = extractvalue [8 x i64] %fields, 6
  %bytes = extractvalue [8 x i64] %fields, 7
  %counter.at = getelementptr i64, ptr %registers, i64 %counter
  %steps = load i64, ptr %counter.at
  %moved = mul i64 %stride, %steps
  %position = add i64 %start, %moved
  %divisor = call i64 @llvm.smax.i64(i64 %slots, i64 1)
  %remainder = srem i64 %position, %divisor
  %is_negative = icmp slt i64 %remainder, 0
  %wrapped = add i64 %remainder, %divisor
  %slot = select i1 %is_negative, i64 %wrapped, i64 %remainder
  %offset = mul i64 %slot, %bytes
  %address = getelementptr i8, ptr %buffer, i64 %offset
  %region.at = getelementptr ptr, ptr %registers, i64 %region
  store ptr %address, ptr %region.at
  ret void
}
