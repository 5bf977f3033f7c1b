; Lets a kernel that is a job's only running task run a parallel loop on the job's threads.
;
; The loop is a job of one step. It has the scratch memory of the outer job, and its board if it
; holds one, since that is where the outer job's caller looks for work.

; Runs `body`, which is called as a kernel is, with `closure` for its extents. Returns the status,
; and leaves the details of a failure in `scratch`.
define internal i32 @fork(ptr %forker, ptr %body, ptr %closure, i64 %tasks, ptr %scratch) {
entry:
  %launch = alloca %Launch
  %step = alloca %Step
  %job = alloca %Job
  %fields = load %Forker, ptr %forker
  %outer = extractvalue %Forker %fields, 1
  %thread = extractvalue %Forker %fields, 2
  %launch.0 = insertvalue %Launch zeroinitializer, ptr %body, 0
  %launch.1 = insertvalue %Launch %launch.0, i64 %tasks, 1
  %launch.2 = insertvalue %Launch %launch.1, ptr %closure, 4
  store %Launch %launch.2, ptr %launch
  %step.0 = insertvalue %Step zeroinitializer, ptr %launch, 0
  %step.1 = insertvalue %Step %step.0, i64 %tasks, 1
  store %Step %step.1, ptr %step
  %end = getelementptr %Step, ptr %step, i64 1
  %job.0 = load %Job, ptr %outer
  %job.1 = insertvalue %Job %job.0, ptr %step, 0
  %job.2 = insertvalue %Job %job.1, ptr %end, 1
  %job.3 = insertvalue %Job %job.2, ptr null, 8   ; A kernel cannot be resumed, so it never pauses.
  %job.4 = insertvalue %Job %job.3, i64 0, 10
  %job.5 = insertvalue %Job %job.4, i64 %thread, 16
  store %Job %job.5, ptr %job
  call void @run_steps(ptr %job)
  %board = extractvalue %Job %job.0, 15
  %is_borrowed = icmp ne ptr %board, null
  br i1 %is_borrowed, label %give_back, label %report
give_back:
  store ptr %outer, ptr %board
  br label %report
report:
  %done = load %Job, ptr %job
  %details = extractvalue %Job %done, 7
  store [3 x i64] %details, ptr %scratch
  %status = extractvalue %Job %done, 5
  %result = trunc i64 %status to i32
  ret i32 %result
}
