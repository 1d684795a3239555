; What the runtime needs of Linux and macOS. `windows.ll` defines the same functions.

; Larger than any system's pthread_mutex_t and pthread_cond_t.
@mutex = internal global [128 x i8] zeroinitializer, align 64
@wakeup = internal global [128 x i8] zeroinitializer, align 64

declare i32 @madvise(ptr, i64, i32)
declare i32 @clock_gettime(i32, ptr)
declare i32 @sched_yield()
declare i32 @pthread_attr_init(ptr)
declare i32 @pthread_attr_setstacksize(ptr, i64)
declare i32 @pthread_attr_destroy(ptr)
declare i32 @pthread_create(ptr, ptr, ptr, ptr)
declare i32 @pthread_mutex_init(ptr, ptr)
declare i32 @pthread_mutex_lock(ptr)
declare i32 @pthread_mutex_unlock(ptr)
declare i32 @pthread_cond_init(ptr, ptr)
declare i32 @pthread_cond_wait(ptr, ptr)
declare i32 @pthread_cond_broadcast(ptr)

define i64 @ts_microseconds() {
  %time = alloca [2 x i64]
  call i32 @clock_gettime(i32 $MONOTONIC_CLOCK, ptr %time)
  %seconds = call i64 @number(ptr %time, i64 0)
  %nanoseconds = call i64 @number(ptr %time, i64 1)
  %whole = mul i64 %seconds, 1000000
  %part = udiv i64 %nanoseconds, 1000
  %sum = add i64 %whole, %part
  ret i64 %sum
}

define internal void @prefer_huge_pages(i64 %address, i64 %bytes) {
  br i1 $IS_LINUX, label %advise, label %done
advise:
  %page = and i64 %address, -$PAGE_BYTES
  %start = inttoptr i64 %page to ptr
  call i32 @madvise(ptr %start, i64 %bytes, i32 14) ; MADV_HUGEPAGE
  br label %done
done:
  ret void
}

define void @ts_start_thread(ptr %function, ptr %argument) {
  %thread = alloca i64
  %attributes = alloca [16 x i64]
  call i32 @pthread_attr_init(ptr %attributes)
  call i32 @pthread_attr_setstacksize(ptr %attributes, i64 $STACK_BYTES)
  call i32 @pthread_create(ptr %thread, ptr %attributes, ptr %function, ptr %argument)
  call i32 @pthread_attr_destroy(ptr %attributes)
  ret void
}

define void @ts_yield() {
  call i32 @sched_yield()
  ret void
}

; There is one lock and one condition, at which the pool's workers sleep.
define void @ts_reset_lock() {
  call i32 @pthread_mutex_init(ptr @mutex, ptr null)
  call i32 @pthread_cond_init(ptr @wakeup, ptr null)
  ret void
}

define void @ts_lock() {
  call i32 @pthread_mutex_lock(ptr @mutex)
  ret void
}

define void @ts_unlock() {
  call i32 @pthread_mutex_unlock(ptr @mutex)
  ret void
}

define void @ts_sleep() {
  call i32 @pthread_cond_wait(ptr @wakeup, ptr @mutex)
  ret void
}

define void @ts_wake_all() {
  call i32 @pthread_cond_broadcast(ptr @wakeup)
  ret void
}
