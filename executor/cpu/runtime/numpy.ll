; Calls of NumPy's compiled routines that take more than one instruction.

@ts_PyArray_Type = external global i8

declare i32 @PyGILState_Ensure()
declare void @PyGILState_Release(i32)
declare void @Py_DecRef(ptr)
declare void @llvm.memcpy.p0.p0.i64(ptr, ptr, i64, i1)
declare i32 @ts_PyUFunc_getfperr()
declare ptr @ts_PyArray_DescrFromType(i32)
declare ptr @ts_PyArray_NewFromDescr(ptr, ptr, i32, ptr, ptr, ptr, i32, ptr)
declare i32 @ts_PyArray_Partition(ptr, ptr, i32, i32)
declare ptr @ts_PyArray_ArgPartition(ptr, ptr, i32, i32)

; The loops of `numpy.linalg` report a failure by the floating-point flag for an invalid operation, which is bit 3.
; Reading the flags clears them.
define i1 @ts_loop_is_invalid(ptr %loop, ptr %context, ptr %arrays, ptr %sizes, ptr %steps, ptr %data) noinline {
  call i32 @ts_PyUFunc_getfperr()
  call i32 %loop(ptr %context, ptr %arrays, ptr %sizes, ptr %steps, ptr %data)
  %flags = call i32 @ts_PyUFunc_getfperr()
  %flag = and i32 %flags, 8
  %is_invalid = icmp ne i32 %flag, 0
  ret i1 %is_invalid
}

; An ndarray over our memory, which is in C order, aligned and writeable.
define internal ptr @as_array(ptr %data, i32 %type, i32 %rank, ptr %shape) {
  %dtype = call ptr @ts_PyArray_DescrFromType(i32 %type)
  %array = call ptr @ts_PyArray_NewFromDescr(ptr @ts_PyArray_Type, ptr %dtype, i32 %rank, ptr %shape, ptr null, ptr %data, i32 1281, ptr null)
  ret ptr %array
}

; Partitions each row in place, or with `order` writes the positions there instead. Returns true if NumPy raised.
; `sizes` has the rows, the columns and the number of pivots. NumPy exports this only for its own objects.
define i1 @ts_partition(ptr %data, i32 %type, ptr %pivots, i32 %index_type, ptr %sizes, ptr %order, i64 %order_bytes) {
start:
  %state = call i32 @PyGILState_Ensure()
  %rows = call ptr @as_array(ptr %data, i32 %type, i32 2, ptr %sizes)
  %has_no_rows = icmp eq ptr %rows, null
  br i1 %has_no_rows, label %done, label %wrap_pivots
wrap_pivots:
  %count = getelementptr i64, ptr %sizes, i64 2
  %kth = call ptr @as_array(ptr %pivots, i32 %index_type, i32 1, ptr %count)
  %has_no_pivots = icmp eq ptr %kth, null
  br i1 %has_no_pivots, label %drop, label %choose
choose:
  %is_in_place = icmp eq ptr %order, null
  br i1 %is_in_place, label %in_place, label %by_position
in_place:
  %status = call i32 @ts_PyArray_Partition(ptr %rows, ptr %kth, i32 1, i32 0)
  %has_raised = icmp slt i32 %status, 0
  br label %drop
by_position:
  %found = call ptr @ts_PyArray_ArgPartition(ptr %rows, ptr %kth, i32 1, i32 0)
  %is_lost = icmp eq ptr %found, null
  br i1 %is_lost, label %drop, label %copy
copy:
  %field = getelementptr i8, ptr %found, i64 $OBJECT_BYTES
  %positions = load ptr, ptr %field
  call void @llvm.memcpy.p0.p0.i64(ptr %order, ptr %positions, i64 %order_bytes, i1 false)
  call void @Py_DecRef(ptr %found)
  br label %drop
drop:
  %has_failed = phi i1 [true, %wrap_pivots], [%has_raised, %in_place], [true, %by_position], [false, %copy]
  call void @Py_DecRef(ptr %kth)
  call void @Py_DecRef(ptr %rows)
  br label %done
done:
  %result = phi i1 [true, %start], [%has_failed, %drop]
  call void @PyGILState_Release(i32 %state)
  ret i1 %result
}
