; Handlers for Halide's JIT runtime. `hooks.py` compiles this file and sets its globals.
; They run once per event, so they cannot be Python, and LLVM is the one compiler at hand.

; halide_trace_event_t: func, value, coordinates, tag, then the type's code and bits, its lanes,
; the event, parent id, value index, and the number of coordinates.
%event = type { ptr, ptr, ptr, ptr, i16, i16, i32, i32, i32, i32 }

; The runtime's own handlers.
@halide_trace = global ptr null
@halide_print = global ptr null
@halide_malloc = global ptr null

; The context whose print handler receives text events, so that they never mix with prints.
@trace_context = global ptr null
; The id of the open run's Begin pipeline event, or 0 between runs.
@run = global i32 0
; The Func's name if the last event began a realization, and otherwise null.
@realizing = global ptr null
; Stands for the last Tag's Func and text.
@last_tag = global i64 0

@marker_name = global ptr null
@task_tag = global ptr null
@end_task_tag = global ptr null

define i32 @write(ptr %event) {
  %writer = load ptr, ptr @halide_trace
  %context = load ptr, ptr @trace_context
  %id = call i32 %writer(ptr %context, ptr %event)
  ret i32 %id
}

define i32 @on_trace(ptr %context, ptr %event) {
entry:
  %run = load i32, ptr @run
  %between_runs = icmp eq i32 %run, 0
  br i1 %between_runs, label %swallow, label %in_run

in_run:
  %kind_field = getelementptr %event, ptr %event, i32 0, i32 6
  %kind = load i32, ptr %kind_field
  %count_field = getelementptr %event, ptr %event, i32 0, i32 9
  %count = load i32, ptr %count_field
  %func = load ptr, ptr %event
  %begins = icmp eq i32 %kind, 2
  %realizing = select i1 %begins, ptr %func, ptr null
  store ptr %realizing, ptr @realizing
  ; Python begins and ends the run itself, to put its notes inside.
  switch i32 %kind, label %measure [ i32 8, label %swallow  i32 9, label %swallow  i32 10, label %tag ]

tag:
  ; A stage's marker comes before each store, and says nothing new unless it has a mask.
  %tag_field = getelementptr %event, ptr %event, i32 0, i32 3
  %text = load i64, ptr %tag_field
  %func_bits = ptrtoint ptr %func to i64
  %moved = shl i64 %func_bits, 32
  %mixed = xor i64 %moved, %text
  %bare = icmp eq i32 %count, 0
  %this_tag = select i1 %bare, i64 %mixed, i64 0
  %last_tag = load atomic i64, ptr @last_tag monotonic, align 8
  store atomic i64 %this_tag, ptr @last_tag monotonic, align 8
  %repeated = icmp eq i64 %last_tag, %mixed
  br i1 %repeated, label %swallow, label %measure

swallow:
  ret i32 %run

measure:
  %lanes_field = getelementptr %event, ptr %event, i32 0, i32 5
  %short_lanes = load i16, ptr %lanes_field
  %lanes = zext i16 %short_lanes to i32
  %last_lane = sub i32 %lanes, 1
  %odd_bits = and i32 %lanes, %last_lane
  %odd = icmp ne i32 %odd_bits, 0
  %several_dimensions = icmp sgt i32 %count, %lanes
  %padded = and i1 %odd, %several_dimensions
  br i1 %padded, label %pack, label %as_is

pack:
  ; Each dimension's lanes are padded to a power of two, but the writer takes them as packed.
  %zeros = call i32 @llvm.ctlz.i32(i32 %last_lane, i1 false)
  %stride_bits = sub i32 32, %zeros
  %coordinates_field = getelementptr %event, ptr %event, i32 0, i32 2
  %coordinates = load ptr, ptr %coordinates_field
  %packed = alloca i32, i32 %count
  br label %copy

copy:
  %to = phi i32 [ 0, %pack ], [ %next, %copy ]
  %dimension = udiv i32 %to, %lanes
  %lane = urem i32 %to, %lanes
  %first_lane = shl i32 %dimension, %stride_bits
  %from = add i32 %first_lane, %lane
  %source = getelementptr i32, ptr %coordinates, i32 %from
  %target = getelementptr i32, ptr %packed, i32 %to
  %coordinate = load i32, ptr %source
  store i32 %coordinate, ptr %target
  %next = add i32 %to, 1
  %more = icmp slt i32 %next, %count
  br i1 %more, label %copy, label %copied

copied:
  store ptr %packed, ptr %coordinates_field
  br label %as_is

as_is:
  %id = call i32 @write(ptr %event)
  ret i32 %id
}

; Write a Tag event whose coordinates are the first `count` of two numbers.
define void @mark(ptr %tag_global, i32 %count, i32 %first, i32 %second) {
entry:
  %numbers = alloca [2 x i32]
  %event = alloca %event
  %run = load i32, ptr @run
  %between_runs = icmp eq i32 %run, 0
  br i1 %between_runs, label %done, label %in_run

in_run:
  %one = insertvalue [2 x i32] poison, i32 %first, 0
  %two = insertvalue [2 x i32] %one, i32 %second, 1
  store [2 x i32] %two, ptr %numbers
  %name = load ptr, ptr @marker_name
  %tag = load ptr, ptr %tag_global
  %named = insertvalue %event zeroinitializer, ptr %name, 0
  %numbered = insertvalue %event %named, ptr %numbers, 2
  %tagged = insertvalue %event %numbered, ptr %tag, 3
  %a_tag = insertvalue %event %tagged, i32 10, 6
  %parented = insertvalue %event %a_tag, i32 %run, 7
  %whole = insertvalue %event %parented, i32 %count, 9
  store %event %whole, ptr %event
  call i32 @write(ptr %event)
  br label %done

done:
  ret void
}

; Run a parallel loop's tasks in order on this thread, with a marker around each.
define i32 @on_parallel_for(ptr %context, ptr %body, i32 %min, i32 %extent, ptr %closure) {
entry:
  br label %test

test:
  %done = phi i32 [ 0, %entry ], [ %next, %task ]
  %status = phi i32 [ 0, %entry ], [ %task_status, %task ]
  %more = icmp slt i32 %done, %extent
  %healthy = icmp eq i32 %status, 0
  %go_on = and i1 %more, %healthy
  br i1 %go_on, label %task, label %finish

task:
  call void @mark(ptr @task_tag, i32 2, i32 %min, i32 %extent)
  %index = add i32 %min, %done
  %task_status = call i32 %body(ptr %context, i32 %index, ptr %closure)
  call void @mark(ptr @end_task_tag, i32 0, i32 0, i32 0)
  %next = add i32 %done, 1
  br label %test

finish:
  ret i32 %status
}

; The writer prints the size of each large packet, and only that comes with no context.
define void @on_print(ptr %context, ptr %message) {
entry:
  %noise = icmp eq ptr %context, null
  br i1 %noise, label %done, label %print_it

print_it:
  %print = load ptr, ptr @halide_print
  call void %print(ptr %context, ptr %message)
  br label %done

done:
  ret void
}

; A RoundUp tail reads points that were never stored. Where such a value is an index, whatever the
; heap last held would decide the trace.
define ptr @on_malloc(ptr %context, i64 %size) {
entry:
  %malloc = load ptr, ptr @halide_malloc
  %block = call ptr %malloc(ptr %context, i64 %size)
  %failed = icmp eq ptr %block, null
  %length = select i1 %failed, i64 0, i64 %size
  call void @llvm.memset.p0.i64(ptr %block, i8 0, i64 %length, i1 false)
  ret ptr %block
}

declare void @llvm.memset.p0.i64(ptr, i8, i64, i1)
declare i32 @llvm.ctlz.i32(i32, i1)
