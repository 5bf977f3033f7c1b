; Runs a table of kernel launches on a pool of threads. The host creates the threads, and defines
; `void @relax()` as its CPU's spin-wait hint, and the functions of float_state.py.
;
; A job is a sequence of steps, and a step is a range of tasks that may run in any order. Each
; concurrent job has a board, on which its current step is dealt out as one range per thread. A
; thread works through its own range from the front, and then steals from the back of the others.
;
; No thread waits for another to arrive. A step is over when its tasks are done, and whoever does
; the last one posts the next step. A thread touches a job only while it holds one of its tasks,
; so a job's memory may be freed as soon as lamina_run_job returns.

; Where a buffer lies: at `offset` from the job's `bases[region]`.
%Operand = type { i64, i64 }                      ; region, offset
%Launch = type { ptr, i64, i64, ptr, ptr }        ; kernel, tasks, operand count, operands, extents
; A step's tasks are those of as many consecutive launches as it takes to reach `tasks`.
; With -1 tasks it points to a %Control instead (see control.ll), which says what step comes next.
; A long step runs as several slices of its tasks, one after another (see pauses.ll).
; A step of one task may run parallel loops of its own (see fork.ll).
%Step = type { ptr, i64, i64 }                    ; first launch, tasks, flops
%Job = type {
  ptr, ptr,                                       ; 0: first step, 1: end of the steps
  ptr,                                            ; 2: bases
  ptr, i64,                                       ; 3: scratch, 4: scratch bytes per thread
  i64, ptr, [3 x i64],                            ; 5: status, 6: failed launch, 7: its details
  ptr, ptr,                                       ; 8: end of the steps that may pause, 9: next step
  i64, i64,                                       ; 10: first task of the slice, 11: its tasks
  i64, i64,                                       ; 12: first time read, 13: flops since the last
  ptr, ptr,                                       ; 14: pool, 15: board, while it holds one
  i64, i64                                        ; 16: the thread that waits for it, 17: is over
}

; A kernel's sixth argument. It is null while other tasks of the job may run.
%Forker = type { ptr, ptr, i64 }                  ; @fork, job, thread

; What different threads write is 128 bytes apart, since CPUs fetch cache lines in pairs.
%Line = type [16 x i64]
%Pool = type {
  i64, [15 x i64],                                ; 0: threads, the caller included, 1: stopped
  i64, i64, i64, [13 x i64],                      ; 2: epoch, 3: any asleep, 4: boards taken (bits)
  %Line, %Line                                    ; 6: pthread_mutex_t, 7: pthread_cond_t
}                                                 ; The boards follow.
%Board = type {
  ptr, ptr, i64, [13 x i64],                      ; 0: job, 1: step, 2: tasks left
  [0 x %Line]                                     ; 4: each thread's range: end << 32 | first
}

; Jobs beyond this many at once run on their callers alone.
@boards = private constant i64 8
; Long enough to bridge an uneven step or the Python between two calls, and short enough to give
; the core to a descheduled thread that everyone is waiting for.
@spin_nanoseconds = private constant i64 300000

declare i32 @pthread_mutex_init(ptr, ptr)
declare i32 @pthread_mutex_lock(ptr)
declare i32 @pthread_mutex_unlock(ptr)
declare i32 @pthread_cond_init(ptr, ptr)
declare i32 @pthread_cond_wait(ptr, ptr)
declare i32 @pthread_cond_broadcast(ptr)
declare i32 @timespec_get(ptr, i32)

define i64 @lamina_pool_bytes(i64 %threads) {
  %boards = load i64, ptr @boards
  %end = call ptr @board_at(ptr null, i64 %threads, i64 %boards)
  %bytes = ptrtoint ptr %end to i64
  ret i64 %bytes
}

; Also resets a pool that was inherited through fork.
define void @lamina_pool_init(ptr %pool, i64 %threads) {
  %bytes = call i64 @lamina_pool_bytes(i64 %threads)
  call void @llvm.memset.p0.i64(ptr %pool, i8 0, i64 %bytes, i1 false)
  store i64 %threads, ptr %pool
  %mutex = getelementptr %Pool, ptr %pool, i32 0, i32 6
  %condition = getelementptr %Pool, ptr %pool, i32 0, i32 7
  call i32 @pthread_mutex_init(ptr %mutex, ptr null)
  call i32 @pthread_cond_init(ptr %condition, ptr null)
  ret void
}

; The life of worker `thread`, from 1 up. Thread 0 of a job is its caller.
define void @lamina_pool_work(ptr %pool, i64 %thread) {
entry:
  %threads = load i64, ptr %pool
  %stopped.at = getelementptr %Pool, ptr %pool, i32 0, i32 1
  %epoch.at = getelementptr %Pool, ptr %pool, i32 0, i32 2
  %taken.at = getelementptr %Pool, ptr %pool, i32 0, i32 4
  call i64 @lamina_reset_float_state()            ; A thread inherits that of its creator.
  br label %look
look:
  %epoch = load atomic i64, ptr %epoch.at acquire, align 8
  %taken = load atomic i64, ptr %taken.at monotonic, align 8
  %stopped = load atomic i64, ptr %stopped.at monotonic, align 8
  %goes_on = icmp eq i64 %stopped, 0
  br i1 %goes_on, label %next, label %leave
next:
  %unvisited = phi i64 [ %taken, %look ], [ %others, %visit ]
  %none = icmp eq i64 %unvisited, 0
  br i1 %none, label %idle, label %visit
visit:
  %number = call i64 @llvm.cttz.i64(i64 %unvisited, i1 true)
  %board = call ptr @board_at(ptr %pool, i64 %threads, i64 %number)
  call void @help(ptr %pool, ptr %board, i64 %thread)
  %below = sub i64 %unvisited, 1
  %others = and i64 %unvisited, %below
  br label %next
idle:
  call void @wait(ptr %pool, i64 %epoch)
  br label %look
leave:
  ret void
}

; Makes every worker return. No job may be running.
define void @lamina_pool_stop(ptr %pool) {
  %stopped.at = getelementptr %Pool, ptr %pool, i32 0, i32 1
  store atomic i64 1, ptr %stopped.at monotonic, align 8
  call void @signal(ptr %pool)
  ret void
}

; Runs a job to its end, its first failure or a pause, and returns its status.
define i64 @lamina_run_job(ptr %pool, ptr %job) {
  %status.at = getelementptr %Job, ptr %job, i32 0, i32 5
  store i64 0, ptr %status.at
  %clock.at = getelementptr %Job, ptr %job, i32 0, i32 12
  store [6 x i64] zeroinitializer, ptr %clock.at  ; With the fields that follow.
  %pool.at = getelementptr %Job, ptr %job, i32 0, i32 14
  store ptr %pool, ptr %pool.at
  %callers_state = call i64 @lamina_reset_float_state()
  call void @run_steps(ptr %job)
  call i64 @lamina_swap_float_state(i64 %callers_state)
  %status = load i64, ptr %status.at
  ret i64 %status
}

; Takes a board for the job, unless it has one, once a step is worth sharing.
define internal void @run_steps(ptr %job) {
entry:
  %pool.at = getelementptr %Job, ptr %job, i32 0, i32 14
  %pool = load ptr, ptr %pool.at
  %board.at = getelementptr %Job, ptr %job, i32 0, i32 15
  %thread.at = getelementptr %Job, ptr %job, i32 0, i32 16
  %thread = load i64, ptr %thread.at
  %threads = load i64, ptr %pool
  %first = load ptr, ptr %job
  %step = call ptr @run_alone(ptr %job, ptr %first, i64 %thread, i64 %threads)
  %finished = icmp eq ptr %step, null
  br i1 %finished, label %done, label %look
look:
  %held = load ptr, ptr %board.at
  %has_none = icmp eq ptr %held, null
  br i1 %has_none, label %find_board, label %use_board
use_board:
  call void @share(ptr %pool, ptr %held, ptr %job, ptr %step, i64 %thread)
  br label %done
find_board:
  %number = phi i64 [ 0, %look ], [ %following, %occupied ]
  %bit = shl i64 1, %number
  %taken.at = getelementptr %Pool, ptr %pool, i32 0, i32 4
  %taken = atomicrmw or ptr %taken.at, i64 %bit acquire
  %clash = and i64 %taken, %bit
  %free = icmp eq i64 %clash, 0
  br i1 %free, label %take_board, label %occupied
occupied:
  %following = add i64 %number, 1
  %boards = load i64, ptr @boards
  %more = icmp ult i64 %following, %boards
  br i1 %more, label %find_board, label %no_board
no_board:
  call ptr @run_alone(ptr %job, ptr %step, i64 %thread, i64 1)
  br label %done
take_board:
  %board = call ptr @board_at(ptr %pool, i64 %threads, i64 %number)
  store ptr %board, ptr %board.at
  call void @share(ptr %pool, ptr %board, ptr %job, ptr %step, i64 %thread)
  atomicrmw xor ptr %taken.at, i64 %bit release
  br label %done
done:
  ret void
}

; Posts a step, and works on the board until the job is over.
define internal void @share(ptr %pool, ptr %board, ptr %job, ptr %step, i64 %thread) {
entry:
  %epoch.at = getelementptr %Pool, ptr %pool, i32 0, i32 2
  %over.at = getelementptr %Job, ptr %job, i32 0, i32 17
  store ptr %job, ptr %board
  call void @post(ptr %pool, ptr %board, ptr %step)
  br label %work
work:
  %epoch = load atomic i64, ptr %epoch.at acquire, align 8
  call void @help(ptr %pool, ptr %board, i64 %thread)
  %over = load atomic i64, ptr %over.at acquire, align 8
  %goes_on = icmp eq i64 %over, 0
  br i1 %goes_on, label %idle, label %done
idle:
  call void @wait(ptr %pool, i64 %epoch)
  br label %work
done:
  ret void
}

define internal ptr @board_at(ptr %pool, i64 %threads, i64 %number) {
  %first = getelementptr %Pool, ptr %pool, i64 1
  %lines_each = add i64 %threads, 1
  %lines = mul i64 %lines_each, %number
  %board = getelementptr %Line, ptr %first, i64 %lines
  ret ptr %board
}

; Runs steps on this thread. Returns the first that is worth sharing, or null when the job is over.
define internal ptr @run_alone(ptr %job, ptr %from, i64 %thread, i64 %threads) {
entry:
  %forker = alloca %Forker
  %end.at = getelementptr %Job, ptr %job, i32 0, i32 1
  %end = load ptr, ptr %end.at
  %status.at = getelementptr %Job, ptr %job, i32 0, i32 5
  br label %next
next:
  %step = phi ptr [ %from, %entry ], [ %following, %run ], [ %target, %control ]
  %status = load atomic i64, ptr %status.at monotonic, align 8
  %failed = icmp ne i64 %status, 0
  %at_end = icmp eq ptr %step, %end
  %over = or i1 %failed, %at_end
  br i1 %over, label %finish, label %read
read:
  %tasks.at = getelementptr %Step, ptr %step, i32 0, i32 1
  %tasks = load i64, ptr %tasks.at
  %pauses = call i1 @pause_if_due(ptr %job, ptr %step, i64 %tasks)
  br i1 %pauses, label %finish, label %classify
classify:
  %is_control = icmp eq i64 %tasks, -1
  br i1 %is_control, label %control, label %size_up
control:
  %bases.at = getelementptr %Job, ptr %job, i32 0, i32 2
  %bases = load ptr, ptr %bases.at
  %record = load ptr, ptr %step
  %distance = call i64 @lamina_control(ptr %bases, ptr %record)
  %target = getelementptr %Step, ptr %step, i64 %distance
  br label %next
size_up:
  %count = call i64 @open_slice(ptr %job, ptr %step, i64 %tasks, i64 %threads)
  %takers = call i64 @llvm.umin.i64(i64 %threads, i64 %count)
  %keep = icmp ult i64 %takers, 2
  br i1 %keep, label %run, label %share
run:
  %forker.0 = insertvalue %Forker { ptr @fork, ptr null, i64 0 }, ptr %job, 1
  %forker.1 = insertvalue %Forker %forker.0, i64 %thread, 2
  store %Forker %forker.1, ptr %forker
  call void @run_tasks(ptr %job, ptr %step, i64 %thread, i64 0, i64 %count, ptr %forker)
  %following = call ptr @close_slice(ptr %job, ptr %step)
  br label %next
share:
  ret ptr %step
finish:
  ret ptr null
}

; Deals out a slice's tasks in equal, contiguous ranges.
define internal void @post(ptr %pool, ptr %board, ptr %step) {
entry:
  %threads = load i64, ptr %pool
  %job = load ptr, ptr %board
  %tasks.at = getelementptr %Job, ptr %job, i32 0, i32 11
  %tasks = load i64, ptr %tasks.at
  %step.at = getelementptr %Board, ptr %board, i32 0, i32 1
  %left.at = getelementptr %Board, ptr %board, i32 0, i32 2
  store atomic ptr %step, ptr %step.at monotonic, align 8
  store atomic i64 %tasks, ptr %left.at monotonic, align 8
  %takers = call i64 @llvm.umin.i64(i64 %threads, i64 %tasks)
  br label %deal
deal:
  ; No range is empty, so the step cannot end, and the next be posted, before the last store.
  %thread = phi i64 [ 0, %entry ], [ %dealt, %deal ]
  %first = phi i64 [ 0, %entry ], [ %end, %deal ]
  %dealt = add i64 %thread, 1
  %scaled = mul i64 %tasks, %dealt
  %end = udiv i64 %scaled, %takers
  %high = shl i64 %end, 32
  %range = or i64 %high, %first
  %range.at = getelementptr %Board, ptr %board, i32 0, i32 4, i64 %thread
  store atomic i64 %range, ptr %range.at release, align 8
  %more = icmp ult i64 %dealt, %takers
  br i1 %more, label %deal, label %done
done:
  call void @signal(ptr %pool)
  ret void
}

; Does tasks from a board until none is left to take.
define internal void @help(ptr %pool, ptr %board, i64 %thread) {
entry:
  %threads = load i64, ptr %pool
  %step.at = getelementptr %Board, ptr %board, i32 0, i32 1
  %left.at = getelementptr %Board, ptr %board, i32 0, i32 2
  br label %visit
visit:
  %owner = phi i64 [ %thread, %entry ], [ %neighbour, %move_on ], [ %thread, %post ]
  %done = call i64 @drain(ptr %board, i64 %owner, i64 %thread)
  %nothing = icmp eq i64 %done, 0
  br i1 %nothing, label %move_on, label %report
report:
  %left = atomicrmw sub ptr %left.at, i64 %done acq_rel
  %last = icmp eq i64 %left, %done
  br i1 %last, label %advance, label %move_on
move_on:
  %after = add i64 %owner, 1
  %wraps = icmp eq i64 %after, %threads
  %neighbour = select i1 %wraps, i64 0, i64 %after
  %all_seen = icmp eq i64 %neighbour, %thread
  br i1 %all_seen, label %leave, label %visit
advance:
  %job = load ptr, ptr %board
  %step = load atomic ptr, ptr %step.at monotonic, align 8
  %following = call ptr @close_slice(ptr %job, ptr %step)
  %shared = call ptr @run_alone(ptr %job, ptr %following, i64 %thread, i64 %threads)
  %over = icmp eq ptr %shared, null
  br i1 %over, label %finish, label %post
post:
  call void @post(ptr %pool, ptr %board, ptr %shared)
  br label %visit
finish:
  %caller.at = getelementptr %Job, ptr %job, i32 0, i32 16
  %caller = load i64, ptr %caller.at
  %over.at = getelementptr %Job, ptr %job, i32 0, i32 17
  store atomic i64 1, ptr %over.at release, align 8
  %is_caller = icmp eq i64 %thread, %caller
  br i1 %is_caller, label %leave, label %tell_caller
tell_caller:
  call void @signal(ptr %pool)
  br label %leave
leave:
  ret void
}

; Runs what is left of `owner`'s range, and returns how many tasks this thread did. It takes an
; eighth at a time, so that tiny tasks cost few claims and the end is still shared finely.
define internal i64 @drain(ptr %board, i64 %owner, i64 %thread) {
entry:
  %range.at = getelementptr %Board, ptr %board, i32 0, i32 4, i64 %owner
  %step.at = getelementptr %Board, ptr %board, i32 0, i32 1
  %is_own = icmp eq i64 %owner, %thread
  br label %look
look:
  %done = phi i64 [ 0, %entry ], [ %done, %claim ], [ %total, %run ]
  %range = load atomic i64, ptr %range.at monotonic, align 8
  %first = and i64 %range, 4294967295
  %end = lshr i64 %range, 32
  %size = sub i64 %end, %first
  %empty = icmp eq i64 %size, 0
  br i1 %empty, label %leave, label %claim
claim:
  %eighth = lshr i64 %size, 3
  %count = call i64 @llvm.umax.i64(i64 %eighth, i64 1)
  %high = shl i64 %count, 32
  %less_front = add i64 %range, %count
  %less_back = sub i64 %range, %high
  %rest = select i1 %is_own, i64 %less_front, i64 %less_back
  %outcome = cmpxchg weak ptr %range.at, i64 %range, i64 %rest acquire monotonic
  %claimed = extractvalue { i64, i1 } %outcome, 1
  br i1 %claimed, label %run, label %look
run:
  ; Read only after the claim: an equal range of a later step is as good as the one that was seen.
  %job = load ptr, ptr %board
  %step = load atomic ptr, ptr %step.at monotonic, align 8
  %back = sub i64 %end, %count
  %from = select i1 %is_own, i64 %first, i64 %back
  %to = add i64 %from, %count
  call void @run_tasks(ptr %job, ptr %step, i64 %thread, i64 %from, i64 %to, ptr null)
  %total = add i64 %done, %count
  br label %look
leave:
  ret i64 %done
}

; Gives each launch of a step its part of the slice's tasks `from` up to `to`.
define internal void @run_tasks(ptr %job, ptr %step, i64 %thread, i64 %from, i64 %to, ptr %forker) {
entry:
  %first_launch = load ptr, ptr %step
  %done.at = getelementptr %Job, ptr %job, i32 0, i32 10
  %earlier = load i64, ptr %done.at
  %step_from = add i64 %earlier, %from
  %step_to = add i64 %earlier, %to
  br label %next
next:
  %launch = phi ptr [ %first_launch, %entry ], [ %following, %move_on ]
  %first = phi i64 [ %step_from, %entry ], [ %later_first, %move_on ]
  %end = phi i64 [ %step_to, %entry ], [ %later_end, %move_on ]
  %tasks.at = getelementptr %Launch, ptr %launch, i32 0, i32 1
  %tasks = load i64, ptr %tasks.at
  %last = call i64 @llvm.umin.i64(i64 %end, i64 %tasks)
  %any = icmp ult i64 %first, %last
  br i1 %any, label %run, label %move_on
run:
  call void @call_kernel(ptr %job, ptr %launch, i64 %thread, i64 %first, i64 %last, ptr %forker)
  br label %move_on
move_on:
  %following = getelementptr %Launch, ptr %launch, i64 1
  %later_first = call i64 @llvm.usub.sat.i64(i64 %first, i64 %tasks)
  %later_end = sub i64 %end, %last
  %more = icmp ne i64 %later_end, 0
  br i1 %more, label %next, label %done
done:
  ret void
}

define internal void @call_kernel(
    ptr %job, ptr %launch, i64 %thread, i64 %first, i64 %last, ptr %forker) {
entry:
  %fields = load %Launch, ptr %launch
  %kernel = extractvalue %Launch %fields, 0
  %count = extractvalue %Launch %fields, 2
  %operands = extractvalue %Launch %fields, 3
  %extents = extractvalue %Launch %fields, 4
  %bases.at = getelementptr %Job, ptr %job, i32 0, i32 2
  %bases = load ptr, ptr %bases.at
  %buffers = alloca ptr, i64 %count
  br label %next
next:
  %n = phi i64 [ 0, %entry ], [ %following, %locate ]
  %more = icmp ult i64 %n, %count
  br i1 %more, label %locate, label %run
locate:
  %operand.at = getelementptr %Operand, ptr %operands, i64 %n
  %buffer = call ptr @address_of(ptr %bases, ptr %operand.at)
  %buffer.at = getelementptr ptr, ptr %buffers, i64 %n
  store ptr %buffer, ptr %buffer.at
  %following = add i64 %n, 1
  br label %next
run:
  %scratches.at = getelementptr %Job, ptr %job, i32 0, i32 3
  %scratches = load ptr, ptr %scratches.at
  %stride.at = getelementptr %Job, ptr %job, i32 0, i32 4
  %stride = load i64, ptr %stride.at
  %skipped = mul i64 %stride, %thread
  %scratch = getelementptr i8, ptr %scratches, i64 %skipped
  %result = call i32 %kernel(
      ptr %buffers, ptr %extents, ptr %scratch, i64 %first, i64 %last, ptr %forker)
  %failed = icmp ne i32 %result, 0
  br i1 %failed, label %report, label %done
report:
  %status = sext i32 %result to i64
  %status.at = getelementptr %Job, ptr %job, i32 0, i32 5
  %outcome = cmpxchg ptr %status.at, i64 0, i64 %status monotonic monotonic
  %is_first = extractvalue { i64, i1 } %outcome, 1
  br i1 %is_first, label %record, label %done
record:
  %launch.at = getelementptr %Job, ptr %job, i32 0, i32 6
  store ptr %launch, ptr %launch.at
  %details.at = getelementptr %Job, ptr %job, i32 0, i32 7
  %details = load [3 x i64], ptr %scratch
  store [3 x i64] %details, ptr %details.at
  br label %done
done:
  ret void
}

define internal ptr @address_of(ptr %bases, ptr %operand.at) alwaysinline {
  %operand = load %Operand, ptr %operand.at
  %region = extractvalue %Operand %operand, 0
  %offset = extractvalue %Operand %operand, 1
  %base.at = getelementptr ptr, ptr %bases, i64 %region
  %base = load ptr, ptr %base.at
  %address = getelementptr i8, ptr %base, i64 %offset
  ret ptr %address
}

; Announces that a board has changed.
define internal void @signal(ptr %pool) {
entry:
  %epoch.at = getelementptr %Pool, ptr %pool, i32 0, i32 2
  %asleep.at = getelementptr %Pool, ptr %pool, i32 0, i32 3
  atomicrmw add ptr %epoch.at, i64 1 seq_cst
  %asleep = load atomic i64, ptr %asleep.at seq_cst, align 8
  %all_awake = icmp eq i64 %asleep, 0
  br i1 %all_awake, label %done, label %wake
wake:
  %mutex = getelementptr %Pool, ptr %pool, i32 0, i32 6
  %condition = getelementptr %Pool, ptr %pool, i32 0, i32 7
  call i32 @pthread_mutex_lock(ptr %mutex)
  store atomic i64 0, ptr %asleep.at seq_cst, align 8
  call i32 @pthread_mutex_unlock(ptr %mutex)
  call i32 @pthread_cond_broadcast(ptr %condition)
  br label %done
done:
  ret void
}

; Returns once the epoch is no longer `seen`. It spins first, and then sleeps.
define internal void @wait(ptr %pool, i64 %seen) {
entry:
  %epoch.at = getelementptr %Pool, ptr %pool, i32 0, i32 2
  %asleep.at = getelementptr %Pool, ptr %pool, i32 0, i32 3
  %mutex = getelementptr %Pool, ptr %pool, i32 0, i32 6
  %condition = getelementptr %Pool, ptr %pool, i32 0, i32 7
  %patience = load i64, ptr @spin_nanoseconds
  %start = call i64 @nanoseconds()
  br label %spin
spin:
  %epoch = load atomic i64, ptr %epoch.at monotonic, align 8
  %changed = icmp ne i64 %epoch, %seen
  br i1 %changed, label %done, label %pause
pause:
  call void @relax()
  %now = call i64 @nanoseconds()
  %spent = sub i64 %now, %start
  %patient = icmp ult i64 %spent, %patience       ; Unsigned, in case the clock is set back.
  br i1 %patient, label %spin, label %lock
lock:
  call i32 @pthread_mutex_lock(ptr %mutex)
  br label %check
check:
  store atomic i64 1, ptr %asleep.at seq_cst, align 8
  %latest = load atomic i64, ptr %epoch.at seq_cst, align 8
  %same = icmp eq i64 %latest, %seen
  br i1 %same, label %sleep, label %unlock
sleep:
  call i32 @pthread_cond_wait(ptr %condition, ptr %mutex)
  %woken = load atomic i64, ptr %epoch.at monotonic, align 8
  %in_vain = icmp eq i64 %woken, %seen
  br i1 %in_vain, label %check, label %unlock
unlock:
  call i32 @pthread_mutex_unlock(ptr %mutex)
  br label %done
done:
  ret void
}

define internal i64 @nanoseconds() {
  %time.at = alloca [2 x i64]
  call i32 @timespec_get(ptr %time.at, i32 1)     ; TIME_UTC
  %time = load [2 x i64], ptr %time.at
  %seconds = extractvalue [2 x i64] %time, 0
  %fraction = extractvalue [2 x i64] %time, 1
  %whole = mul i64 %seconds, 1000000000
  %total = add i64 %whole, %fraction
  ret i64 %total
}
