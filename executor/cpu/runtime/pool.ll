; One pool of worker threads. A job is `task(context, captured, tile)` for each tile.
; A task returns 0, or 1 if a poll told it to stop, or 2 if memory ran out.
; The caller works too, and never waits for a worker that has not joined in.

; The task, what it captures, the number of tiles and of threads, and how many tiles come between polls (0 for all).
%Job = type {ptr, ptr, i64, i64, i64}
@job = internal global %Job zeroinitializer, align 64
@counters = internal global [$MOST_THREADS x [8 x i64]] zeroinitializer, align 64
@generation = internal global i64 0, align 64
@is_open = internal global i64 0, align 64
@ts_pool_is_busy = global i64 0, align 64
@failures = internal global i64 0, align 64
@working = internal global i64 0, align 64
@sleeping = internal global i64 0, align 64
@started = internal global i64 0
; The thread that gives a job takes its tiles with this context, so that what a failed one held can be freed.
@own_context = internal global [$CONTEXT_BYTES x i8] zeroinitializer, align 64
@last_short_job = internal global i64 0
@ts_worker_count = global i64 0

declare ptr @calloc(i64, i64)
declare void @llvm.memset.p0.i64(ptr, i8, i64, i1)
declare void @ts_reset(ptr)
declare i1 @ts_poll(ptr)
declare i64 @ts_microseconds()
declare void @ts_start_thread(ptr, ptr)
declare void @ts_yield()
declare void @ts_reset_lock()
declare void @ts_lock()
declare void @ts_unlock()
declare void @ts_sleep()
declare void @ts_wake_all()
$PAUSE_DECLARATION

; Also for a forked child, which has none of its parent's threads.
define void @ts_pool_reset() {
  call void @ts_reset_lock()
  store i64 0, ptr @is_open
  store i64 0, ptr @ts_pool_is_busy
  call void @llvm.memset.p0.i64(ptr @own_context, i8 0, i64 $CONTEXT_BYTES, i1 false)
  store i64 0, ptr @failures
  store i64 0, ptr @working
  store i64 0, ptr @sleeping
  store i64 0, ptr @started
  ret void
}

; Each thread has a stretch of the tiles, so that it finds in its cache what it wrote in the last job.
; When that is done it helps with the stretches of the others. Their counters lie 64 bytes apart.
define internal i64 @take_tiles(ptr %context, ptr %job, ptr %counters, i64 %own) noinline {
start:
  %fields = load %Job, ptr %job
  %task = extractvalue %Job %fields, 0
  %captured = extractvalue %Job %fields, 1
  %count = extractvalue %Job %fields, 2
  %threads = extractvalue %Job %fields, 3
  %between_polls = extractvalue %Job %fields, 4
  br label %stretch
stretch:
  %visited = phi i64 [0, %start], [%more_visited, %exhausted]
  %unwrapped = add i64 %own, %visited
  %owner = urem i64 %unwrapped, %threads
  %counter = getelementptr [8 x i64], ptr %counters, i64 %owner
  %first = call i64 @first_tile(i64 %count, i64 %owner, i64 %threads)
  %next_owner = add i64 %owner, 1
  %end = call i64 @first_tile(i64 %count, i64 %next_owner, i64 %threads)
  br label %claim
claim:
  %taken = phi i64 [0, %stretch], [%more_taken, %count_one], [0, %poll]
  %claimed = atomicrmw add ptr %counter, i64 1 monotonic
  %tile = add i64 %first, %claimed
  %exists = icmp slt i64 %tile, %end
  br i1 %exists, label %run, label %exhausted
run:
  %status = call i32 %task(ptr %context, ptr %captured, i64 %tile)
  %is_fine = icmp eq i32 %status, 0
  br i1 %is_fine, label %count_one, label %failed
count_one:
  %more_taken = add i64 %taken, 1
  %is_due = icmp eq i64 %more_taken, %between_polls
  br i1 %is_due, label %poll, label %claim
poll:
  %must_stop = call i1 @ts_poll(ptr %context)
  br i1 %must_stop, label %failed, label %claim
failed:
  %reason = phi i32 [%status, %run], [1, %poll]
  %wide_reason = zext i32 %reason to i64
  ret i64 %wide_reason
exhausted:
  %more_visited = add i64 %visited, 1
  %has_more = icmp ult i64 %more_visited, %threads
  br i1 %has_more, label %stretch, label %done
done:
  ret i64 0
}

define internal i64 @first_tile(i64 %count, i64 %owner, i64 %threads) alwaysinline {
  %scaled = mul i64 %count, %owner
  %first = udiv i64 %scaled, %threads
  ret i64 %first
}

define internal ptr @work(ptr %context) {
start:
  %number_place = getelementptr i64, ptr %context, i64 8
  %number = load i64, ptr %number_place
  br label %wait
wait:
  %seen = phi i64 [0, %start], [%current, %leave]
  br label %spin
spin:
  %spins = phi i64 [0, %wait], [%more_spins, %pause], [0, %awake]
  %current = load atomic i64, ptr @generation seq_cst, align 8
  %is_old = icmp eq i64 %current, %seen
  br i1 %is_old, label %pause, label %join
pause:
  $PAUSE
  %more_spins = add i64 %spins, 1
  %is_patient = icmp ult i64 %spins, 20000
  br i1 %is_patient, label %spin, label %sleep
sleep:
  call void @ts_lock()
  atomicrmw add ptr @sleeping, i64 1 seq_cst
  %latest = load atomic i64, ptr @generation seq_cst, align 8
  %is_still_old = icmp eq i64 %latest, %seen
  br i1 %is_still_old, label %block, label %awake
block:
  call void @ts_sleep()
  br label %awake
awake:
  atomicrmw sub ptr @sleeping, i64 1 seq_cst
  call void @ts_unlock()
  br label %spin
join:
  atomicrmw add ptr @working, i64 1 seq_cst
  %open = load atomic i64, ptr @is_open seq_cst, align 8
  %is_late = icmp eq i64 %open, 0
  br i1 %is_late, label %leave, label %help
help:
  %flag = getelementptr ptr, ptr %context, i64 7
  store ptr @failures, ptr %flag
  %failed = call i64 @take_tiles(ptr %context, ptr @job, ptr @counters, i64 %number)
  %place = getelementptr i64, ptr %context, i64 1
  %held = load i64, ptr %place
  %holds_much = icmp ugt i64 %held, $LARGEST_CACHE
  %has_failed = icmp ne i64 %failed, 0
  %must_reset = or i1 %holds_much, %has_failed
  br i1 %must_reset, label %reset, label %leave
reset:
  atomicrmw add ptr @failures, i64 %failed seq_cst
  call void @ts_reset(ptr %context)
  br label %leave
leave:
  atomicrmw sub ptr @working, i64 1 seq_cst
  br label %wait
}

; Returns what a task does.
define i32 @ts_parallel(ptr %context, ptr %task, ptr %captured, i64 %count, i64 %between_polls, i1 %is_short) {
start:
  %own_job = alloca %Job
  %own_counter = alloca i64
  %with_task = insertvalue %Job poison, ptr %task, 0
  %with_captured = insertvalue %Job %with_task, ptr %captured, 1
  %with_count = insertvalue %Job %with_captured, i64 %count, 2
  %with_polls = insertvalue %Job %with_count, i64 %between_polls, 4
  %is_one = icmp sle i64 %count, 1
  br i1 %is_one, label %alone, label %claim
claim:
  %was_busy = atomicrmw xchg ptr @ts_pool_is_busy, i64 1 acquire
  %is_taken = icmp ne i64 %was_busy, 0
  br i1 %is_taken, label %alone, label %start_test
alone:
  %own_fields = insertvalue %Job %with_polls, i64 1, 3
  store %Job %own_fields, ptr %own_job
  store i64 0, ptr %own_counter
  %own_failure = call i64 @take_tiles(ptr %context, ptr %own_job, ptr %own_counter, i64 0)
  %own_status = trunc i64 %own_failure to i32
  ret i32 %own_status
start_test:
  %running = load i64, ptr @started
  %wanted = load i64, ptr @ts_worker_count
  %needs_more = icmp slt i64 %running, %wanted
  br i1 %needs_more, label %start_worker, label %post
start_worker:
  %worker_context = call ptr @calloc(i64 $CONTEXT_BYTES, i64 1)
  %is_full = icmp eq ptr %worker_context, null
  br i1 %is_full, label %post, label %create
create:
  %one_more = add i64 %running, 1
  store i64 %one_more, ptr @started
  %number_place = getelementptr i64, ptr %worker_context, i64 8
  store i64 %one_more, ptr %number_place
  ; If the system refuses a thread, the others take its tiles.
  call void @ts_start_thread(ptr @work, ptr %worker_context)
  br label %start_test
post:
  %threads = add i64 %running, 1
  %fields = insertvalue %Job %with_polls, i64 %threads, 3
  store %Job %fields, ptr @job
  %counter_bytes = mul i64 %threads, 64
  call void @llvm.memset.p0.i64(ptr @counters, i8 0, i64 %counter_bytes, i1 false)
  store atomic i64 1, ptr @is_open seq_cst, align 8
  atomicrmw add ptr @generation, i64 1 seq_cst
  %sleepers = load atomic i64, ptr @sleeping seq_cst, align 8
  %all_awake = icmp eq i64 %sleepers, 0
  br i1 %all_awake, label %share, label %weigh
weigh:
  br i1 %is_short, label %look_back, label %wake
look_back:
  ; Waking costs more than one short job gains, but not more than a run of them does.
  %now = call i64 @ts_microseconds()
  %last = load i64, ptr @last_short_job
  store i64 %now, ptr @last_short_job
  %gap = sub i64 %now, %last
  %is_run = icmp ult i64 %gap, 500
  br i1 %is_run, label %wake, label %share
wake:
  call void @ts_lock()
  call void @ts_wake_all()
  call void @ts_unlock()
  br label %share
share:
  %flag = getelementptr ptr, ptr @own_context, i64 9
  store ptr @failures, ptr %flag
  %failure = call i64 @take_tiles(ptr @own_context, ptr @job, ptr @counters, i64 0)
  store atomic i64 0, ptr @is_open seq_cst, align 8
  %is_done = icmp eq i64 %failure, 0
  br i1 %is_done, label %finish_test, label %report
report:
  atomicrmw add ptr @failures, i64 1 seq_cst
  br label %finish_test
finish_test:
  %spins = phi i64 [0, %share], [0, %report], [%more_spins, %pause], [%spins, %yield], [%spins, %poll]
  %helpers = load atomic i64, ptr @working seq_cst, align 8
  %is_finished = icmp eq i64 %helpers, 0
  br i1 %is_finished, label %done, label %pause
pause:
  $PAUSE
  %more_spins = add i64 %spins, 1
  %is_patient = icmp ult i64 %spins, 20000
  br i1 %is_patient, label %finish_test, label %yield
yield:
  call void @ts_yield()
  %may_poll = icmp ne i64 %between_polls, 0
  br i1 %may_poll, label %poll, label %finish_test
poll:
  %raised = call i1 @ts_poll(ptr @own_context)
  br i1 %raised, label %report, label %finish_test
done:
  %total = load i64, ptr @failures
  %has_failed = icmp ne i64 %total, 0
  %raised_place = getelementptr i64, ptr @own_context, i64 10
  %raises = load i64, ptr %raised_place
  %held_place = getelementptr i64, ptr @own_context, i64 1
  %held = load i64, ptr %held_place
  %holds_much = icmp ugt i64 %held, $LARGEST_CACHE
  %must_reset = or i1 %holds_much, %has_failed
  br i1 %must_reset, label %reset, label %release
reset:
  store i64 0, ptr @failures
  call void @ts_reset(ptr @own_context)
  br label %release
release:
  store atomic i64 0, ptr @ts_pool_is_busy release, align 8
  ; Unless a handler raised on this thread, the first failure was for want of memory.
  %has_raised = icmp ne i64 %raises, 0
  %other = select i1 %has_failed, i32 2, i32 0
  %result = select i1 %has_raised, i32 1, i32 %other
  ret i32 %result
}
