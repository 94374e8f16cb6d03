; What every skeleton starts with. In place of Halide's thread pool, tasks run in turn, and none
; waits for a semaphore, since a skeleton passes no data from one task to the next.

%parallel_task = type { ptr, ptr, ptr, ptr, i32, i32, i32, i32, i8 }

define internal i32 @halide_do_par_for(ptr %context, ptr %task, i32 %min, i32 %extent, ptr %closure) {
entry:
  %end = add i32 %min, %extent
  br label %test
test:
  %index = phi i32 [ %min, %entry ], [ %next, %body ]
  %more = icmp slt i32 %index, %end
  br i1 %more, label %body, label %done
body:
  %status = call i32 %task(ptr %context, i32 %index, ptr %closure)
  %next = add nsw i32 %index, 1
  br label %test
done:
  ret i32 0
}

define internal i32 @halide_do_parallel_tasks(ptr %context, i32 %count, ptr %tasks, ptr %parent) {
entry:
  br label %test
test:
  %index = phi i32 [ 0, %entry ], [ %next, %body ]
  %more = icmp slt i32 %index, %count
  br i1 %more, label %body, label %done
body:
  %function.at = getelementptr %parallel_task, ptr %tasks, i32 %index, i32 0
  %closure.at = getelementptr %parallel_task, ptr %tasks, i32 %index, i32 1
  %min.at = getelementptr %parallel_task, ptr %tasks, i32 %index, i32 5
  %extent.at = getelementptr %parallel_task, ptr %tasks, i32 %index, i32 6
  %function = load ptr, ptr %function.at
  %closure = load ptr, ptr %closure.at
  %min = load i32, ptr %min.at
  %extent = load i32, ptr %extent.at
  %status = call i32 %function(ptr %context, i32 %min, i32 %extent, ptr %closure, ptr %parent)
  %next = add nsw i32 %index, 1
  br label %test
done:
  ret i32 0
}

define internal i64 @count(ptr %counters, i64 %index, i64 %amount) alwaysinline {
  %counter = getelementptr i64, ptr %counters, i64 %index
  %old = load i64, ptr %counter
  %new = add i64 %old, %amount
  store i64 %new, ptr %counter
  ret i64 %new
}

; The way that a branch goes, or 2 once there is no fuel left.
define i8 @burn(i1 %condition) {
  %old = load i64, ptr @fuel
  %new = add i64 %old, -1
  store i64 %new, ptr @fuel
  %spent = icmp slt i64 %new, 0
  %taken = zext i1 %condition to i8
  %way = select i1 %spent, i8 2, i8 %taken
  ret i8 %way
}

; A branch on data goes one way 15 times in 16, so that a loop on data still ends.
define internal i1 @guess(i64 %visits) {
  %phase = and i64 %visits, 15
  %rare = icmp eq i64 %phase, 0
  %bias = load i8, ptr @data
  %flipped = trunc i8 %bias to i1
  %way = xor i1 %rare, %flipped
  ret i1 %way
}

; What stands for any data. A skeleton runs once with all of its bytes 0, and once with all 1.
@data = global [256 x i8] zeroinitializer, align 256
; How many more branches it may take.
@fuel = global i64 0
