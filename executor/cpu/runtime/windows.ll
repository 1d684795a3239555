; What the runtime needs of Windows. `posix.ll` defines the same functions.

; An SRWLOCK and a CONDITION_VARIABLE, which both start as a null pointer.
@mutex = internal global ptr null, align 64
@wakeup = internal global ptr null, align 64

declare i32 @QueryPerformanceCounter(ptr)
declare i32 @QueryPerformanceFrequency(ptr)
declare ptr @CreateThread(ptr, i64, ptr, ptr, i32, ptr)
declare i32 @CloseHandle(ptr)
declare i32 @SwitchToThread()
declare void @AcquireSRWLockExclusive(ptr)
declare void @ReleaseSRWLockExclusive(ptr)
declare i32 @SleepConditionVariableSRW(ptr, ptr, i32, i32)
declare void @WakeAllConditionVariable(ptr)

define i64 @ts_microseconds() {
  %place = alloca i64
  call i32 @QueryPerformanceFrequency(ptr %place)
  %each_second = load i64, ptr %place
  call i32 @QueryPerformanceCounter(ptr %place)
  %ticks = load i64, ptr %place
  %seconds = udiv i64 %ticks, %each_second
  %rest = urem i64 %ticks, %each_second
  %whole = mul i64 %seconds, 1000000
  %scaled = mul i64 %rest, 1000000
  %part = udiv i64 %scaled, %each_second
  %sum = add i64 %whole, %part
  ret i64 %sum
}

; Large pages need a privilege here.
define internal void @prefer_huge_pages(i64 %address, i64 %bytes) {
  ret void
}

define void @ts_start_thread(ptr %function, ptr %argument) {
  ; The flag is STACK_SIZE_PARAM_IS_A_RESERVATION, so that only the pages in use are committed.
  %thread = call ptr @CreateThread(ptr null, i64 $STACK_BYTES, ptr %function, ptr %argument, i32 65536, ptr null)
  call i32 @CloseHandle(ptr %thread)
  ret void
}

define void @ts_yield() {
  call i32 @SwitchToThread()
  ret void
}

; No process forks here.
define void @ts_reset_lock() {
  ret void
}

define void @ts_lock() {
  call void @AcquireSRWLockExclusive(ptr @mutex)
  ret void
}

define void @ts_unlock() {
  call void @ReleaseSRWLockExclusive(ptr @mutex)
  ret void
}

define void @ts_sleep() {
  call i32 @SleepConditionVariableSRW(ptr @wakeup, ptr @mutex, i32 -1, i32 0) ; INFINITE, with an exclusive lock
  ret void
}

define void @ts_wake_all() {
  call void @WakeAllConditionVariable(ptr @wakeup)
  ret void
}
