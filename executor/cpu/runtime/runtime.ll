; Support code shared by every compiled program: memory, lists, and the crossing to and from Python.
;
; A context belongs to one call at a time, and keeps freed blocks for the next. Its 8-byte words:
;   0 all blocks, 1 bytes held, 2 host callable, 3 time of the last poll, 4 zeros, 5 size of the zeros,
;   6 next idle context, 7 in a worker, the flag that tells it to stop, 8 a worker's number,
;   9 that flag, in the thread that gave the job, 10 whether a signal handler has raised,
;   and after those the free list of each size class.
; A block is 64-byte aligned, after a header whose words are, counting back from the data:
;   -1 next free, -2 size class, -3 bytes asked for, -4 next block, -5 the link to this block,
;   -6 what malloc returned, -7 capacity.

@idle_contexts = internal global ptr null
@idle_are_locked = internal global i64 0
@host_format = private constant [4 x i8] c"LLL\00"

declare ptr @malloc(i64)
declare ptr @calloc(i64, i64)
declare void @free(ptr)
declare i64 @llvm.ctlz.i64(i64, i1)
declare i64 @llvm.umax.i64(i64, i64)
declare void @llvm.memcpy.p0.p0.i64(ptr, ptr, i64, i1)
declare void @llvm.memset.p0.i64(ptr, i8, i64, i1)
declare i32 @PyGILState_Ensure()
declare void @PyGILState_Release(i32)
declare ptr @PyEval_SaveThread()
declare void @PyEval_RestoreThread(ptr)
declare i32 @PyErr_CheckSignals()
declare ptr @PyErr_NoMemory()
declare ptr @PyErr_Occurred()
declare ptr @PyObject_CallFunction(ptr, ptr, ...)
declare ptr @PyObject_Vectorcall(ptr, ptr, i64, ptr)
declare ptr @PyTuple_New(i64)
declare ptr @PyTuple_GetItem(ptr, i64)
declare i32 @PyTuple_SetItem(ptr, i64, ptr)
declare ptr @PyBytes_AsString(ptr)
declare ptr @PyCapsule_New(ptr, ptr, ptr)
declare ptr @PyCapsule_GetPointer(ptr, ptr)
declare void @Py_IncRef(ptr)
declare void @Py_DecRef(ptr)
declare i32 @PyErr_BadArgument()
declare ptr @ts_PyArray_FromAny(ptr, ptr, i32, i32, i32, ptr)
declare ptr @ts_PyArray_NewFromDescr(ptr, ptr, i32, ptr, ptr, ptr, i32, ptr)
declare ptr @ts_PyArray_Scalar(ptr, ptr, ptr)
declare i32 @ts_PyArray_SetBaseObject(ptr, ptr)

define internal ptr @word(ptr %base, i64 %index) alwaysinline {
  %address = getelementptr i64, ptr %base, i64 %index
  ret ptr %address
}

define internal i64 @number(ptr %base, i64 %index) alwaysinline {
  %address = getelementptr i64, ptr %base, i64 %index
  %value = load i64, ptr %address
  ret i64 %value
}

define internal ptr @pointer(ptr %base, i64 %index) alwaysinline {
  %address = getelementptr i64, ptr %base, i64 %index
  %value = load ptr, ptr %address
  ret ptr %value
}

define internal void @set_number(ptr %base, i64 %index, i64 %value) alwaysinline {
  %address = getelementptr i64, ptr %base, i64 %index
  store i64 %value, ptr %address
  ret void
}

define internal void @set_pointer(ptr %base, i64 %index, ptr %value) alwaysinline {
  %address = getelementptr i64, ptr %base, i64 %index
  store ptr %value, ptr %address
  ret void
}

; There are four size classes to each doubling. Returns null when memory runs out.
define ptr @ts_allocate(ptr %context, i64 %bytes) noinline {
  %possible = icmp ult i64 %bytes, 281474976710656
  br i1 %possible, label %classify, label %fail
classify:
  %least = call i64 @llvm.umax.i64(i64 %bytes, i64 64)
  %last = sub i64 %least, 1
  %zeros = call i64 @llvm.ctlz.i64(i64 %last, i1 true)
  %shift = sub i64 61, %zeros
  %top = lshr i64 %last, %shift
  %octave = shl i64 %shift, 2
  %class = add i64 %octave, %top
  ; A large array takes a free block of up to twice its size, before the system is asked for another.
  %is_large = icmp uge i64 %bytes, 65536
  %reach = select i1 %is_large, i64 4, i64 0
  %last_class = add i64 %class, %reach
  br label %look
look:
  %tried = phi i64 [%class, %classify], [%larger, %further]
  %cached = call ptr @pointer(ptr %context, i64 %tried)
  %is_empty = icmp eq ptr %cached, null
  br i1 %is_empty, label %further, label %reuse
further:
  %larger = add i64 %tried, 1
  %is_near = icmp ule i64 %larger, %last_class
  br i1 %is_near, label %look, label %fresh
reuse:
  %next = call ptr @pointer(ptr %cached, i64 -1)
  call void @set_pointer(ptr %context, i64 %tried, ptr %next)
  call void @set_number(ptr %cached, i64 -3, i64 %bytes)
  ret ptr %cached
fresh:
  %above = add i64 %top, 1
  %capacity = shl i64 %above, %shift
  %made = call ptr @new_block(ptr %context, i64 %bytes, i64 %class, i64 %capacity)
  ret ptr %made
fail:
  ret ptr null
}

define internal ptr @new_block(ptr %context, i64 %bytes, i64 %class, i64 %capacity) noinline {
  %padded = add i64 %capacity, 128
  %raw = call ptr @malloc(i64 %padded)
  %is_null = icmp eq ptr %raw, null
  br i1 %is_null, label %fail, label %made
made:
  %address = ptrtoint ptr %raw to i64
  %past = add i64 %address, 127
  %aligned = and i64 %past, -64
  %block = inttoptr i64 %aligned to ptr
  call void @set_number(ptr %block, i64 -2, i64 %class)
  call void @set_number(ptr %block, i64 -3, i64 %bytes)
  call void @set_pointer(ptr %block, i64 -6, ptr %raw)
  call void @set_number(ptr %block, i64 -7, i64 %capacity)
  call void @attach(ptr %context, ptr %block)
  %is_large = icmp uge i64 %capacity, 4194304
  br i1 %is_large, label %huge_pages, label %done
huge_pages:
  call void @prefer_huge_pages(i64 %address, i64 %capacity)
  br label %done
done:
  ret ptr %block
fail:
  ret ptr null
}

define internal void @attach(ptr %context, ptr %block) noinline {
  call void @set_pointer(ptr %block, i64 -5, ptr %context)
  %capacity = call i64 @number(ptr %block, i64 -7)
  %held = call i64 @number(ptr %context, i64 1)
  %more = add i64 %held, %capacity
  call void @set_number(ptr %context, i64 1, i64 %more)
  %first = load ptr, ptr %context
  %link = call ptr @word(ptr %block, i64 -4)
  store ptr %first, ptr %link
  store ptr %block, ptr %context
  %is_only = icmp eq ptr %first, null
  br i1 %is_only, label %done, label %relink
relink:
  call void @set_pointer(ptr %first, i64 -5, ptr %link)
  br label %done
done:
  ret void
}

define void @ts_free(ptr %context, ptr %block) noinline {
  %is_null = icmp eq ptr %block, null
  br i1 %is_null, label %done, label %keep
keep:
  %class = call i64 @number(ptr %block, i64 -2)
  %next = call ptr @pointer(ptr %context, i64 %class)
  call void @set_pointer(ptr %block, i64 -1, ptr %next)
  call void @set_pointer(ptr %context, i64 %class, ptr %block)
  br label %done
done:
  ret void
}

; Take a block out of its context for good. Returns what to pass to `free`.
define internal ptr @detach(ptr %context, ptr %block) noinline {
  %next = call ptr @pointer(ptr %block, i64 -4)
  %link = call ptr @pointer(ptr %block, i64 -5)
  store ptr %next, ptr %link
  %is_last = icmp eq ptr %next, null
  br i1 %is_last, label %done, label %relink
relink:
  call void @set_pointer(ptr %next, i64 -5, ptr %link)
  br label %done
done:
  %capacity = call i64 @number(ptr %block, i64 -7)
  %held = call i64 @number(ptr %context, i64 1)
  %less = sub i64 %held, %capacity
  call void @set_number(ptr %context, i64 1, i64 %less)
  %raw = call ptr @pointer(ptr %block, i64 -6)
  ret ptr %raw
}

; Give every block back to the system, whether or not it was freed.
define void @ts_reset(ptr %context) noinline {
  br label %test
test:
  %block = load ptr, ptr %context
  %is_empty = icmp eq ptr %block, null
  br i1 %is_empty, label %done, label %release
release:
  %raw = call ptr @detach(ptr %context, ptr %block)
  call void @free(ptr %raw)
  br label %test
done:
  call void @llvm.memset.p0.i64(ptr %context, i8 0, i64 $CONTEXT_BYTES, i1 false)
  ret void
}

; Read-only zeros, for list elements that were never set.
define ptr @ts_zeros(ptr %context, i64 %bytes) {
  %size = call i64 @number(ptr %context, i64 5)
  %is_enough = icmp ule i64 %bytes, %size
  br i1 %is_enough, label %done, label %grow
grow:
  %block = call ptr @ts_allocate(ptr %context, i64 %bytes)
  %is_null = icmp eq ptr %block, null
  br i1 %is_null, label %fail, label %clear
clear:
  call void @llvm.memset.p0.i64(ptr %block, i8 0, i64 %bytes, i1 false)
  call void @set_pointer(ptr %context, i64 4, ptr %block)
  call void @set_number(ptr %context, i64 5, i64 %bytes)
  br label %done
done:
  %zeros = call ptr @pointer(ptr %context, i64 4)
  ret ptr %zeros
fail:
  ret ptr null
}

; Make room for `position`, and clear the elements between the end and it.
define ptr @ts_list_extend(ptr %context, ptr %data, i64 %length, i64 %size, i64 %boxed, i64 %position, i64 %capacity, i64 %room) {
start:
  %used = mul i64 %length, %size
  %fits = icmp eq i64 %capacity, %room
  br i1 %fits, label %clear, label %grow
grow:
  %bytes = mul i64 %room, %size
  %larger = call ptr @ts_allocate(ptr %context, i64 %bytes)
  %is_null = icmp eq ptr %larger, null
  br i1 %is_null, label %fail, label %move
move:
  call void @llvm.memcpy.p0.p0.i64(ptr %larger, ptr %data, i64 %used, i1 false)
  call void @ts_free(ptr %context, ptr %data)
  br label %clear
clear:
  %result = phi ptr [%data, %start], [%larger, %move]
  %end = getelementptr i8, ptr %result, i64 %used
  %skipped = sub i64 %position, %length
  %gap = mul i64 %skipped, %size
  call void @llvm.memset.p0.i64(ptr %end, i8 0, i64 %gap, i1 false)
  ret ptr %result
fail:
  ret ptr null
}

define void @ts_list_free(ptr %context, ptr %data, i64 %length, i64 %size, i64 %boxed) {
start:
  %count = mul i64 %length, %boxed
  br label %test
test:
  %index = phi i64 [0, %start], [%next, %element]
  %more = icmp ult i64 %index, %count
  br i1 %more, label %element, label %done
element:
  %offset = mul i64 %index, %size
  %place = getelementptr i8, ptr %data, i64 %offset
  %block = load ptr, ptr %place
  call void @ts_free(ptr %context, ptr %block)
  %next = add i64 %index, 1
  br label %test
done:
  call void @ts_free(ptr %context, ptr %data)
  ret void
}

define ptr @ts_list_copy(ptr %context, ptr %data, i64 %length, i64 %size, i64 %boxed) {
  %bytes = mul i64 %length, %size
  %copy = call ptr @ts_allocate(ptr %context, i64 %bytes)
  %is_null = icmp eq ptr %copy, null
  br i1 %is_null, label %fail, label %start
start:
  call void @llvm.memcpy.p0.p0.i64(ptr %copy, ptr %data, i64 %bytes, i1 false)
  %count = mul i64 %length, %boxed
  br label %test
test:
  %index = phi i64 [0, %start], [%next, %element], [%next, %fill]
  %next = add i64 %index, 1
  %more = icmp ult i64 %index, %count
  br i1 %more, label %element, label %done
element:
  %offset = mul i64 %index, %size
  %place = getelementptr i8, ptr %copy, i64 %offset
  %old = load ptr, ptr %place
  %is_unset = icmp eq ptr %old, null
  br i1 %is_unset, label %test, label %duplicate
duplicate:
  %element_bytes = call i64 @number(ptr %old, i64 -3)
  %new = call ptr @ts_allocate(ptr %context, i64 %element_bytes)
  %is_full = icmp eq ptr %new, null
  br i1 %is_full, label %fail, label %fill
fill:
  call void @llvm.memcpy.p0.p0.i64(ptr %new, ptr %old, i64 %element_bytes, i1 false)
  store ptr %new, ptr %place
  br label %test
done:
  ret ptr %copy
fail:
  ret ptr null
}

; Returns true if the call raised. The exception stays set on this thread.
define i1 @ts_host(ptr %context, i64 %call, ptr %slots) {
  %state = call i32 @PyGILState_Ensure()
  %callable = call ptr @pointer(ptr %context, i64 2)
  %result = call ptr (ptr, ptr, ...) @PyObject_CallFunction(ptr %callable, ptr @host_format, ptr %context, i64 %call, ptr %slots)
  call void @Py_DecRef(ptr %result)
  call void @PyGILState_Release(i32 %state)
  %raised = icmp eq ptr %result, null
  ret i1 %raised
}

; Takes the GIL at most about eight times a second. Returns true if a signal handler raised, or a tile failed.
; A worker of the pool leaves that to the thread that gave it the job.
define i1 @ts_poll(ptr %context) {
  %flag = call ptr @pointer(ptr %context, i64 7)
  %is_caller = icmp eq ptr %flag, null
  %own_flag = call ptr @pointer(ptr %context, i64 9)
  %either = select i1 %is_caller, ptr %own_flag, ptr %flag
  %is_alone = icmp eq ptr %either, null
  br i1 %is_alone, label %caller, label %in_job
in_job:
  %failures = load atomic i64, ptr %either monotonic, align 8
  %must_stop = icmp ne i64 %failures, 0
  %looks_further = icmp ugt i1 %is_caller, %must_stop
  br i1 %looks_further, label %caller, label %answer
answer:
  ret i1 %must_stop
caller:
  %time = call i64 @ts_microseconds()
  %now = lshr i64 %time, 17
  %before = call i64 @number(ptr %context, i64 3)
  %is_recent = icmp eq i64 %now, %before
  br i1 %is_recent, label %skip, label %look
look:
  call void @set_number(ptr %context, i64 3, i64 %now)
  %state = call i32 @PyGILState_Ensure()
  %status = call i32 @PyErr_CheckSignals()
  call void @PyGILState_Release(i32 %state)
  %raised = icmp ne i32 %status, 0
  %mark = zext i1 %raised to i64
  call void @set_number(ptr %context, i64 10, i64 %mark)
  ret i1 %raised
skip:
  ret i1 false
}

; Where there is a GIL, it guards the idle contexts. No call of Python's comes between these two, so a pause for a
; fork or a collection never finds the lock taken.
define internal void @lock_idle() alwaysinline {
  br i1 $IS_FREE_THREADED, label %try, label %done
try:
  %was_locked = atomicrmw xchg ptr @idle_are_locked, i64 1 acquire
  %is_ours = icmp eq i64 %was_locked, 0
  br i1 %is_ours, label %done, label %wait
wait:
  call void @ts_yield()
  br label %try
done:
  ret void
}

define internal void @unlock_idle() alwaysinline {
  br i1 $IS_FREE_THREADED, label %unlock, label %done
unlock:
  store atomic i64 0, ptr @idle_are_locked release, align 8
  br label %done
done:
  ret void
}

; Returns null when memory runs out.
define ptr @ts_take_context() alwaysinline {
  call void @lock_idle()
  %idle = load ptr, ptr @idle_contexts
  %is_none = icmp eq ptr %idle, null
  br i1 %is_none, label %new, label %old
new:
  call void @unlock_idle()
  %fresh = call ptr @calloc(i64 $CONTEXT_BYTES, i64 1)
  ret ptr %fresh
old:
  %other = call ptr @pointer(ptr %idle, i64 6)
  store ptr %other, ptr @idle_contexts
  call void @unlock_idle()
  ret ptr %idle
}

define void @ts_put_context(ptr %context, i1 %has_failed) alwaysinline {
  %held = call i64 @number(ptr %context, i64 1)
  %holds_much = icmp ugt i64 %held, $LARGEST_CACHE
  %must_reset = or i1 %holds_much, %has_failed
  br i1 %must_reset, label %reset, label %put_back
reset:
  call void @ts_reset(ptr %context)
  br label %put_back
put_back:
  call void @lock_idle()
  %waiting = load ptr, ptr @idle_contexts
  call void @set_pointer(ptr %context, i64 6, ptr %waiting)
  store ptr %context, ptr @idle_contexts
  call void @unlock_idle()
  ret void
}

; A result that Python drops goes back to an idle context that has few blocks of its size, which spares the next call
; the system's clearing of fresh pages.
define internal void @free_capsule(ptr %capsule) {
  %block = call ptr @PyCapsule_GetPointer(ptr %capsule, ptr null)
  call void @lock_idle()
  %context = load ptr, ptr @idle_contexts
  %is_none = icmp eq ptr %context, null
  br i1 %is_none, label %release, label %look
look:
  %class = call i64 @number(ptr %block, i64 -2)
  %first = call ptr @pointer(ptr %context, i64 %class)
  br label %count
count:
  %cached = phi ptr [%first, %look], [%next, %further]
  %found = phi i64 [0, %look], [%one_more, %further]
  %is_end = icmp eq ptr %cached, null
  br i1 %is_end, label %weigh, label %further
further:
  %next = call ptr @pointer(ptr %cached, i64 -1)
  %one_more = add i64 %found, 1
  %is_wanted = icmp ult i64 %one_more, 8
  br i1 %is_wanted, label %count, label %release
weigh:
  %held = call i64 @number(ptr %context, i64 1)
  %capacity = call i64 @number(ptr %block, i64 -7)
  %more = add i64 %held, %capacity
  %fits = icmp ule i64 %more, $LARGEST_CACHE
  br i1 %fits, label %keep, label %release
keep:
  call void @attach(ptr %context, ptr %block)
  call void @ts_free(ptr %context, ptr %block)
  call void @unlock_idle()
  ret void
release:
  call void @unlock_idle()
  %raw = call ptr @pointer(ptr %block, i64 -6)
  call void @free(ptr %raw)
  ret void
}

; `slots` holds a pointer and a shape. A small array is copied; a large one keeps its block.
define internal ptr @to_python(ptr %context, ptr %array_type, ptr %dtype, i64 %rank, ptr %slots) noinline {
  %block = load ptr, ptr %slots
  %is_scalar = icmp eq i64 %rank, 0
  br i1 %is_scalar, label %scalar, label %array
scalar:
  %number = call ptr @ts_PyArray_Scalar(ptr %block, ptr %dtype, ptr null)
  call void @ts_free(ptr %context, ptr %block)
  ret ptr %number
array:
  %bytes = call i64 @number(ptr %block, i64 -3)
  %is_large = icmp uge i64 %bytes, 262144
  %data = select i1 %is_large, ptr %block, ptr null
  %flags = select i1 %is_large, i32 1281, i32 0 ; C order, aligned, writeable
  %shape = call ptr @word(ptr %slots, i64 1)
  %dimensions = trunc i64 %rank to i32
  call void @Py_IncRef(ptr %dtype)
  %result = call ptr @ts_PyArray_NewFromDescr(ptr %array_type, ptr %dtype, i32 %dimensions, ptr %shape, ptr null, ptr %data, i32 %flags, ptr null)
  %is_null = icmp eq ptr %result, null
  br i1 %is_null, label %done, label %made
made:
  br i1 %is_large, label %adopt, label %copy
adopt:
  call ptr @detach(ptr %context, ptr %block)
  %capsule = call ptr @PyCapsule_New(ptr %block, ptr null, ptr @free_capsule)
  call i32 @ts_PyArray_SetBaseObject(ptr %result, ptr %capsule)
  br label %done
copy:
  %place = getelementptr i8, ptr %result, i64 $OBJECT_BYTES
  %target = load ptr, ptr %place
  call void @llvm.memcpy.p0.p0.i64(ptr %target, ptr %block, i64 %bytes, i1 false)
  call void @ts_free(ptr %context, ptr %block)
  br label %done
done:
  ret ptr %result
}

; The METH_FASTCALL entry of every program. `self` is a tuple whose first item is bytes with these words:
;   0 the program, 1 inputs, 2 outputs, 3 output slots, 4 whether to release the GIL, 5 the host callable,
;   6 the ndarray type, 7 what to call instead if an input that is written is not aligned and in C order,
;   then for each input a dtype and whether it is written, and for each output a dtype and a rank.
; The program returns 0, or 1 if an exception is set, or 2 if memory ran out.
define ptr @ts_enter(ptr %self, ptr %arguments, i64 %given) {
start:
  %bytes = call ptr @PyTuple_GetItem(ptr %self, i64 0)
  %plan = call ptr @PyBytes_AsString(ptr %bytes)
  %inputs = call i64 @number(ptr %plan, i64 1)
  %slot_count = call i64 @number(ptr %plan, i64 3)
  %arrays = alloca ptr, i64 %inputs
  %slots = alloca i64, i64 %slot_count
  %input_plan = call ptr @word(ptr %plan, i64 8)
  %is_complete = icmp eq i64 %given, %inputs
  br i1 %is_complete, label %layout_test, label %bad_call
layout_test:
  %seen = phi i64 [0, %start], [%seen_next, %layout], [%seen_next, %written]
  %seen_next = add i64 %seen, 1
  %more_unseen = icmp ult i64 %seen, %inputs
  br i1 %more_unseen, label %layout, label %convert_test
layout:
  %mark_place = getelementptr [2 x i64], ptr %input_plan, i64 %seen, i64 1
  %mark = load i64, ptr %mark_place
  %is_read = icmp eq i64 %mark, 0
  br i1 %is_read, label %layout_test, label %written
written:
  ; The flags are the seventh field of an ndarray.
  %target = call ptr @pointer(ptr %arguments, i64 %seen)
  %fields = getelementptr i8, ptr %target, i64 $OBJECT_BYTES
  %flags_place = call ptr @word(ptr %fields, i64 6)
  %flags = load i32, ptr %flags_place
  %order = and i32 %flags, 257
  %is_plain = icmp eq i32 %order, 257
  br i1 %is_plain, label %layout_test, label %on_copies
on_copies:
  %instead = call ptr @pointer(ptr %plan, i64 7)
  %answer = call ptr @PyObject_Vectorcall(ptr %instead, ptr %arguments, i64 %given, ptr null)
  ret ptr %answer
bad_call:
  call i32 @PyErr_BadArgument()
  ret ptr null
convert_test:
  %converted = phi i64 [0, %layout_test], [%converted_next, %convert]
  %entry = phi ptr [%input_plan, %layout_test], [%entry_next, %convert]
  %more_inputs = icmp ult i64 %converted, %inputs
  br i1 %more_inputs, label %convert, label %find_context
convert:
  %argument = call ptr @pointer(ptr %arguments, i64 %converted)
  %input_dtype = load ptr, ptr %entry
  call void @Py_IncRef(ptr %input_dtype)
  %array = call ptr @ts_PyArray_FromAny(ptr %argument, ptr %input_dtype, i32 0, i32 0, i32 257, ptr null) ; C order, aligned
  call void @set_pointer(ptr %arrays, i64 %converted, ptr %array)
  %converted_next = add i64 %converted, 1
  %entry_next = call ptr @word(ptr %entry, i64 2)
  %is_bad = icmp eq ptr %array, null
  br i1 %is_bad, label %release_start, label %convert_test
find_context:
  %context = call ptr @ts_take_context()
  %is_full = icmp eq ptr %context, null
  br i1 %is_full, label %no_context, label %run
no_context:
  call ptr @PyErr_NoMemory()
  br label %release_start
run:
  %host = call ptr @pointer(ptr %plan, i64 5)
  call void @set_pointer(ptr %context, i64 2, ptr %host)
  %program = load ptr, ptr %plan
  %releases = call i64 @number(ptr %plan, i64 4)
  %is_short = icmp eq i64 %releases, 0
  br i1 %is_short, label %run_short, label %run_long
run_short:
  %short_status = call i32 %program(ptr %context, ptr %arrays, ptr %slots)
  br label %ran
run_long:
  %thread = call ptr @PyEval_SaveThread()
  %long_status = call i32 %program(ptr %context, ptr %arrays, ptr %slots)
  call void @PyEval_RestoreThread(ptr %thread)
  br label %ran
ran:
  %status = phi i32 [%short_status, %run_short], [%long_status, %run_long]
  switch i32 %status, label %failed [i32 0, label %look_for_error  i32 2, label %out_of_memory]
look_for_error:
  ; The inner loop of a ufunc may set an exception and return as usual.
  %error = call ptr @PyErr_Occurred()
  %has_error = icmp ne ptr %error, null
  br i1 %has_error, label %failed, label %collect_start
out_of_memory:
  call ptr @PyErr_NoMemory()
  br label %failed
collect_start:
  %outputs = call i64 @number(ptr %plan, i64 2)
  %array_type = call ptr @pointer(ptr %plan, i64 6)
  %tuple = call ptr @PyTuple_New(i64 %outputs)
  %has_no_tuple = icmp eq ptr %tuple, null
  br i1 %has_no_tuple, label %failed, label %collect_test
collect_test:
  %collected = phi i64 [0, %collect_start], [%collected_next, %collect]
  %output_entry = phi ptr [%entry, %collect_start], [%output_entry_next, %collect]
  %slot = phi ptr [%slots, %collect_start], [%slot_next, %collect]
  %more_outputs = icmp ult i64 %collected, %outputs
  br i1 %more_outputs, label %collect, label %put_back
collect:
  %output_dtype = load ptr, ptr %output_entry
  %rank = call i64 @number(ptr %output_entry, i64 1)
  %item = call ptr @to_python(ptr %context, ptr %array_type, ptr %output_dtype, i64 %rank, ptr %slot)
  call i32 @PyTuple_SetItem(ptr %tuple, i64 %collected, ptr %item)
  %collected_next = add i64 %collected, 1
  %output_entry_next = call ptr @word(ptr %output_entry, i64 2)
  %shape = call ptr @word(ptr %slot, i64 1)
  %slot_next = call ptr @word(ptr %shape, i64 %rank)
  %is_lost = icmp eq ptr %item, null
  br i1 %is_lost, label %drop_tuple, label %collect_test
drop_tuple:
  call void @Py_DecRef(ptr %tuple)
  br label %failed
failed:
  br label %put_back
put_back:
  %finished = phi ptr [%tuple, %collect_test], [null, %failed]
  %has_failed = icmp eq ptr %finished, null
  call void @ts_put_context(ptr %context, i1 %has_failed)
  br label %release_start
release_start:
  %result = phi ptr [null, %convert], [null, %no_context], [%finished, %put_back]
  br label %release_test
release_test:
  %released = phi i64 [0, %release_start], [%released_next, %release]
  %more_held = icmp ult i64 %released, %converted
  br i1 %more_held, label %release, label %done
release:
  %input = call ptr @pointer(ptr %arrays, i64 %released)
  call void @Py_DecRef(ptr %input)
  %released_next = add i64 %released, 1
  br label %release_test
done:
  ret ptr %result
}
