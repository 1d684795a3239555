; Calls from compiled code into Python, and quick calls of a compiled function of one number from a library.

declare void @llvm.memcpy.p0.p0.i64(ptr, ptr, i64, i1)
declare ptr @PyLong_AsVoidPtr(ptr)
declare i64 @PyLong_AsLongLong(ptr)
declare double @PyFloat_AsDouble(ptr)
declare ptr @PyFloat_FromDouble(double)
declare ptr @PyErr_Occurred()
declare ptr @PyErr_NoMemory()
declare ptr @PyTuple_New(i64)
declare ptr @PyTuple_GetItem(ptr, i64)
declare i32 @PyTuple_SetItem(ptr, i64, ptr)
declare ptr @PySequence_GetItem(ptr, i64)
declare ptr @PyBytes_AsString(ptr)
declare ptr @PyObject_CallObject(ptr, ptr)
declare void @Py_IncRef(ptr)
declare void @Py_DecRef(ptr)
declare ptr @ts_PyArray_FromAny(ptr, ptr, i32, i32, i32, ptr)
declare ptr @ts_PyArray_NewFromDescr(ptr, ptr, i32, ptr, ptr, ptr, i32, ptr)
declare ptr @ts_PyArray_Scalar(ptr, ptr, ptr)
declare ptr @ts_allocate(ptr, i64)
declare void @ts_free(ptr, ptr)
declare ptr @ts_take_context()
declare void @ts_put_context(ptr, i1)

define internal ptr @word(ptr %base, i64 %index) alwaysinline {
  %address = getelementptr i64, ptr %base, i64 %index
  ret ptr %address
}

define internal i64 @number(ptr %base, i64 %index) alwaysinline {
  %address = call ptr @word(ptr %base, i64 %index)
  %value = load i64, ptr %address
  ret i64 %value
}

define internal ptr @pointer(ptr %base, i64 %index) alwaysinline {
  %address = call ptr @word(ptr %base, i64 %index)
  %value = load ptr, ptr %address
  ret ptr %value
}

; After its header, an ndarray holds its data pointer, its rank and a pointer to its shape.
define internal ptr @field(ptr %array, i64 %index) alwaysinline {
  %fields = getelementptr i8, ptr %array, i64 $OBJECT_BYTES
  %value = call ptr @pointer(ptr %fields, i64 %index)
  ret ptr %value
}

define internal i64 @bytes_of(ptr %shape, i64 %rank, i64 %item_size) {
start:
  br label %test
test:
  %axis = phi i64 [0, %start], [%next, %step]
  %bytes = phi i64 [%item_size, %start], [%product, %step]
  %more = icmp ult i64 %axis, %rank
  br i1 %more, label %step, label %done
step:
  %size = call i64 @number(ptr %shape, i64 %axis)
  %product = mul i64 %bytes, %size
  %next = add i64 %axis, 1
  br label %test
done:
  ret i64 %bytes
}

; A copy, because Python may keep it after the native memory is gone. `entry` has a dtype, a rank and an item size.
define internal ptr @copied(ptr %entry, ptr %slot, ptr %array_type) {
  %dtype = load ptr, ptr %entry
  %rank = call i64 @number(ptr %entry, i64 1)
  %data = load ptr, ptr %slot
  %is_scalar = icmp eq i64 %rank, 0
  br i1 %is_scalar, label %scalar, label %array
scalar:
  %number = call ptr @ts_PyArray_Scalar(ptr %data, ptr %dtype, ptr null)
  ret ptr %number
array:
  %shape = call ptr @word(ptr %slot, i64 1)
  %dimensions = trunc i64 %rank to i32
  call void @Py_IncRef(ptr %dtype)
  %result = call ptr @ts_PyArray_NewFromDescr(ptr %array_type, ptr %dtype, i32 %dimensions, ptr %shape, ptr null, ptr null, i32 0, ptr null)
  %is_null = icmp eq ptr %result, null
  br i1 %is_null, label %done, label %copy
copy:
  %item_size = call i64 @number(ptr %entry, i64 2)
  %bytes = call i64 @bytes_of(ptr %shape, i64 %rank, i64 %item_size)
  %target = call ptr @field(ptr %result, i64 0)
  call void @llvm.memcpy.p0.p0.i64(ptr %target, ptr %data, i64 %bytes, i1 false)
  br label %done
done:
  ret ptr %result
}

; Puts a copy of `item`, which has the rank that `entry` gives, in a new block. Returns false if that raised.
define internal i1 @taken(ptr %context, ptr %entry, ptr %slot, ptr %item) {
  %dtype = load ptr, ptr %entry
  %rank = call i64 @number(ptr %entry, i64 1)
  %dimensions = trunc i64 %rank to i32
  call void @Py_IncRef(ptr %dtype)
  %array = call ptr @ts_PyArray_FromAny(ptr %item, ptr %dtype, i32 %dimensions, i32 %dimensions, i32 273, ptr null) ; C order, cast, aligned
  %is_bad = icmp eq ptr %array, null
  br i1 %is_bad, label %failed, label %allocate
allocate:
  %shape = call ptr @field(ptr %array, i64 2)
  %item_size = call i64 @number(ptr %entry, i64 2)
  %bytes = call i64 @bytes_of(ptr %shape, i64 %rank, i64 %item_size)
  %block = call ptr @ts_allocate(ptr %context, i64 %bytes)
  %is_full = icmp eq ptr %block, null
  br i1 %is_full, label %no_memory, label %copy
copy:
  %data = call ptr @field(ptr %array, i64 0)
  call void @llvm.memcpy.p0.p0.i64(ptr %block, ptr %data, i64 %bytes, i1 false)
  store ptr %block, ptr %slot
  %sizes = call ptr @word(ptr %slot, i64 1)
  %shape_bytes = shl i64 %rank, 3
  call void @llvm.memcpy.p0.p0.i64(ptr %sizes, ptr %shape, i64 %shape_bytes, i1 false)
  call void @Py_DecRef(ptr %array)
  ret i1 true
no_memory:
  call void @Py_DecRef(ptr %array)
  call ptr @PyErr_NoMemory()
  br label %failed
failed:
  ret i1 false
}

; The METH_FASTCALL function that `ts_host` calls, with a context, the number of a site, and its slots.
; `sites` has a pair for each: a Python function, and bytes with these words:
;   0 operands, 1 results, 2 the ndarray type, then an entry for each operand and each result.
define ptr @ts_cross(ptr %sites, ptr %arguments, i64 %given) {
start:
  %first = call ptr @pointer(ptr %arguments, i64 0)
  %second = call ptr @pointer(ptr %arguments, i64 1)
  %third = call ptr @pointer(ptr %arguments, i64 2)
  %context = call ptr @PyLong_AsVoidPtr(ptr %first)
  %position = call i64 @PyLong_AsLongLong(ptr %second)
  %slots = call ptr @PyLong_AsVoidPtr(ptr %third)
  %site = call ptr @PyTuple_GetItem(ptr %sites, i64 %position)
  %function = call ptr @PyTuple_GetItem(ptr %site, i64 0)
  %bytes = call ptr @PyTuple_GetItem(ptr %site, i64 1)
  %plan = call ptr @PyBytes_AsString(ptr %bytes)
  %operands = call i64 @number(ptr %plan, i64 0)
  %results = call i64 @number(ptr %plan, i64 1)
  %array_type = call ptr @pointer(ptr %plan, i64 2)
  %entries = call ptr @word(ptr %plan, i64 3)
  %tuple = call ptr @PyTuple_New(i64 %operands)
  %has_no_tuple = icmp eq ptr %tuple, null
  br i1 %has_no_tuple, label %failed, label %give_test
give_test:
  %k = phi i64 [0, %start], [%k_next, %give]
  %entry = phi ptr [%entries, %start], [%entry_next, %give]
  %slot = phi ptr [%slots, %start], [%slot_next, %give]
  %more_operands = icmp ult i64 %k, %operands
  br i1 %more_operands, label %give, label %call
give:
  %item = call ptr @copied(ptr %entry, ptr %slot, ptr %array_type)
  call i32 @PyTuple_SetItem(ptr %tuple, i64 %k, ptr %item)
  %k_next = add i64 %k, 1
  %entry_next = call ptr @word(ptr %entry, i64 3)
  %rank = call i64 @number(ptr %entry, i64 1)
  %shape = call ptr @word(ptr %slot, i64 1)
  %slot_next = call ptr @word(ptr %shape, i64 %rank)
  %is_lost = icmp eq ptr %item, null
  br i1 %is_lost, label %drop_tuple, label %give_test
drop_tuple:
  call void @Py_DecRef(ptr %tuple)
  br label %failed
call:
  %answer = call ptr @PyObject_CallObject(ptr %function, ptr %tuple)
  call void @Py_DecRef(ptr %tuple)
  %has_raised = icmp eq ptr %answer, null
  br i1 %has_raised, label %failed, label %take_test
take_test:
  %j = phi i64 [0, %call], [%j_next, %take]
  %result_entry = phi ptr [%entry, %call], [%result_entry_next, %take]
  %result_slot = phi ptr [%slot, %call], [%result_slot_next, %take]
  %more_results = icmp ult i64 %j, %results
  br i1 %more_results, label %fetch, label %done
fetch:
  %result = call ptr @PySequence_GetItem(ptr %answer, i64 %j)
  %is_missing = icmp eq ptr %result, null
  br i1 %is_missing, label %drop_answer, label %take
take:
  %is_taken = call i1 @taken(ptr %context, ptr %result_entry, ptr %result_slot, ptr %result)
  call void @Py_DecRef(ptr %result)
  %j_next = add i64 %j, 1
  %result_entry_next = call ptr @word(ptr %result_entry, i64 3)
  %result_rank = call i64 @number(ptr %result_entry, i64 1)
  %result_shape = call ptr @word(ptr %result_slot, i64 1)
  %result_slot_next = call ptr @word(ptr %result_shape, i64 %result_rank)
  br i1 %is_taken, label %take_test, label %drop_answer
drop_answer:
  call void @Py_DecRef(ptr %answer)
  br label %failed
done:
  ret ptr %answer
failed:
  ret ptr null
}

; A METH_FASTCALL entry for a program whose last input and only output are float64 scalars. `self` is that of its
; `ts_enter`. The other arguments must be ndarrays just as the program takes them. It keeps the GIL.
define ptr @ts_enter_number(ptr %self, ptr %arguments, i64 %given) {
start:
  %x = alloca double
  %twin = alloca [8 x i64]
  %slot = alloca ptr
  %arrays = alloca ptr, i64 %given
  %last = sub i64 %given, 1
  %object = call ptr @pointer(ptr %arguments, i64 %last)
  %value = call double @PyFloat_AsDouble(ptr %object)
  %error = call ptr @PyErr_Occurred()
  %is_number = icmp eq ptr %error, null
  br i1 %is_number, label %prepare, label %failed
prepare:
  store double %value, ptr %x
  %twin_data = getelementptr i8, ptr %twin, i64 $OBJECT_BYTES
  store ptr %x, ptr %twin_data
  %others = shl i64 %last, 3
  call void @llvm.memcpy.p0.p0.i64(ptr %arrays, ptr %arguments, i64 %others, i1 false)
  %place = call ptr @word(ptr %arrays, i64 %last)
  store ptr %twin, ptr %place
  %context = call ptr @ts_take_context()
  %is_full = icmp eq ptr %context, null
  br i1 %is_full, label %no_memory, label %run
run:
  %bytes = call ptr @PyTuple_GetItem(ptr %self, i64 0)
  %plan = call ptr @PyBytes_AsString(ptr %bytes)
  %host = call ptr @pointer(ptr %plan, i64 5)
  %host_place = call ptr @word(ptr %context, i64 2)
  store ptr %host, ptr %host_place
  %program = load ptr, ptr %plan
  %status = call i32 %program(ptr %context, ptr %arrays, ptr %slot)
  %has_failed = icmp ne i32 %status, 0
  br i1 %has_failed, label %put_back, label %collect
collect:
  %block = load ptr, ptr %slot
  %y = load double, ptr %block
  call void @ts_free(ptr %context, ptr %block)
  br label %put_back
put_back:
  %answer = phi double [%y, %collect], [0.0, %run]
  call void @ts_put_context(ptr %context, i1 %has_failed)
  switch i32 %status, label %failed [i32 0, label %succeeded  i32 2, label %no_memory]
succeeded:
  ; The inner loop of a ufunc may set an exception and return as usual.
  %late_error = call ptr @PyErr_Occurred()
  %is_sound = icmp eq ptr %late_error, null
  br i1 %is_sound, label %give, label %failed
give:
  %result = call ptr @PyFloat_FromDouble(double %answer)
  ret ptr %result
no_memory:
  call ptr @PyErr_NoMemory()
  br label %failed
failed:
  ret ptr null
}
