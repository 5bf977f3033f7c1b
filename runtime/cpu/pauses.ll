; Lets a job of pool.ll pause, so that its caller can handle signals such as Ctrl-C.
;
; A job pauses between two steps, or between two slices of the tasks of a long step.

; Each pause may cost a wait of 5 ms for Python's lock.
@pause_nanoseconds = private constant i64 200000000
; A thread's share of a slice: some 25 ms of a product, or a second of sines.
@slice_flops = private constant i64 2147483648
; Reading the clock costs as much as a tiny step, so it is done once in this many flops.
@clock_flops = private constant i64 4194304

; Sets the status to -1 if it is time, and notes the step to go on from.
define internal i1 @pause_if_due(ptr %job, ptr %step, i64 %tasks) alwaysinline {
entry:
  %end.at = getelementptr %Job, ptr %job, i32 0, i32 8
  %end = load ptr, ptr %end.at
  %may_pause = icmp ult ptr %step, %end
  br i1 %may_pause, label %count, label %go_on
count:
  %flops.at = getelementptr %Step, ptr %step, i32 0, i32 2
  %flops = load i64, ptr %flops.at
  %turns = add i64 %tasks, 2                      ; Copies and control have no flops, yet take time.
  %overhead = shl i64 %turns, 14
  %own = add i64 %flops, %overhead
  %work.at = getelementptr %Job, ptr %job, i32 0, i32 13
  %before = load i64, ptr %work.at
  %work = add i64 %before, %own
  store i64 %work, ptr %work.at
  %enough = load i64, ptr @clock_flops
  %looks = icmp uge i64 %work, %enough
  br i1 %looks, label %look, label %go_on
look:
  store i64 %own, ptr %work.at                    ; It is still to be done.
  %start.at = getelementptr %Job, ptr %job, i32 0, i32 12
  %noted = load i64, ptr %start.at
  %now = call i64 @nanoseconds()
  %is_first = icmp eq i64 %noted, 0
  %start = select i1 %is_first, i64 %now, i64 %noted
  store i64 %start, ptr %start.at
  %spent = sub i64 %now, %start
  %period = load i64, ptr @pause_nanoseconds
  %is_due = icmp uge i64 %spent, %period
  br i1 %is_due, label %pause, label %go_on
pause:
  %next.at = getelementptr %Job, ptr %job, i32 0, i32 9
  store ptr %step, ptr %next.at
  %status.at = getelementptr %Job, ptr %job, i32 0, i32 5
  store atomic i64 -1, ptr %status.at monotonic, align 8
  ret i1 true
go_on:
  ret i1 false
}

; Chooses how many of a step's tasks run next. They are few enough for the halves of a range.
define internal i64 @open_slice(ptr %job, ptr %step, i64 %tasks, i64 %threads) alwaysinline {
entry:
  %flops.at = getelementptr %Step, ptr %step, i32 0, i32 2
  %flops = load i64, ptr %flops.at
  %share = load i64, ptr @slice_flops
  %shares = udiv i64 %flops, %share
  %is_long = icmp ugt i64 %shares, %threads
  br i1 %is_long, label %cut, label %open
cut:
  %fitting = udiv i64 %tasks, %shares
  %each = add i64 %fitting, 1
  %together = mul i64 %each, %threads
  br label %open
open:
  %wanted = phi i64 [ %tasks, %entry ], [ %together, %cut ]
  %most = call i64 @llvm.umin.i64(i64 %wanted, i64 4294967295)
  %first.at = getelementptr %Job, ptr %job, i32 0, i32 10
  %first = load i64, ptr %first.at
  %left = sub i64 %tasks, %first
  %count = call i64 @llvm.umin.i64(i64 %most, i64 %left)
  %count.at = getelementptr %Job, ptr %job, i32 0, i32 11
  store i64 %count, ptr %count.at
  ret i64 %count
}

; Returns the step that comes next, which is the same one while it has tasks left.
define internal ptr @close_slice(ptr %job, ptr %step) alwaysinline {
  %tasks.at = getelementptr %Step, ptr %step, i32 0, i32 1
  %tasks = load i64, ptr %tasks.at
  %first.at = getelementptr %Job, ptr %job, i32 0, i32 10
  %first = load i64, ptr %first.at
  %count.at = getelementptr %Job, ptr %job, i32 0, i32 11
  %count = load i64, ptr %count.at
  %end = add i64 %first, %count
  %is_over = icmp eq i64 %end, %tasks
  %later_first = select i1 %is_over, i64 0, i64 %end
  store i64 %later_first, ptr %first.at
  %distance = zext i1 %is_over to i64
  %following = getelementptr %Step, ptr %step, i64 %distance
  ret ptr %following
}
