; Shares out the tasks of a kernel. threads.py says how.
; The board has eight words: the tasks that nobody has taken, those not yet done, the kernel, its arguments, whether
; some thread is using the board, how many workers the tables that are being run could use, the workers' next task, and
; how many workers may serve. A kernel gets its arguments, its task, and the workspace of the thread that runs it.

declare i32 @yield_processor()

; Takes one task from the board and does it. False if none was left. The caller counts up from the first task and the
; workers count down from the last, so that one kernel after another finds its part of an array in the same core's cache.
define internal i1 @take(ptr %board, ptr %workspace, ptr %counter, i64 %direction) {
  %left = load atomic i64, ptr %board monotonic, align 8
  %any = icmp sgt i64 %left, 0
  br i1 %any, label %claim, label %none
claim:
  %before = atomicrmw sub ptr %board, i64 1 acquire
  %won = icmp sgt i64 %before, 0
  br i1 %won, label %work, label %none
work:
  %undone = getelementptr i64, ptr %board, i64 1
  %kernel.at = getelementptr i64, ptr %board, i64 2
  %arguments.at = getelementptr i64, ptr %board, i64 3
  %kernel = load ptr, ptr %kernel.at
  %arguments = load ptr, ptr %arguments.at
  %task = atomicrmw add ptr %counter, i64 %direction monotonic
  call void %kernel(ptr %arguments, i64 %task, ptr %workspace)
  %done = atomicrmw sub ptr %undone, i64 1 release
  ret i1 true
none:
  ret i1 false
}

; A worker's life between two sleeps: it ends after so many looks in a row at which no table wants it, or
; when it may serve no longer.
define void @serve(ptr %board, ptr %workspace, i64 %number, i64 %patience) {
entry:
  %wanted.at = getelementptr i64, ptr %board, i64 5
  %back = getelementptr i64, ptr %board, i64 6
  %allowed.at = getelementptr i64, ptr %board, i64 7
  br label %ask
ask:
  %idle = phi i64 [0, %entry], [0, %look], [%longer, %wait]
  %allowed = load atomic i64, ptr %allowed.at monotonic, align 8
  %serving = icmp slt i64 %number, %allowed
  br i1 %serving, label %look, label %end
look:
  %found = call i1 @take(ptr %board, ptr %workspace, ptr %back, i64 -1)
  br i1 %found, label %ask, label %wait
wait:
  %ignored = call i32 @yield_processor()
  %wanted = load atomic i64, ptr %wanted.at monotonic, align 8
  %unwanted = icmp eq i64 %wanted, 0
  %counted = add i64 %idle, 1
  %longer = select i1 %unwanted, i64 %counted, i64 0
  %again = icmp slt i64 %longer, %patience
  br i1 %again, label %ask, label %end
end:
  ret void
}

; Does all the tasks of one kernel: with the workers, or alone if another thread has the board.
define void @share(ptr %board, ptr %kernel, ptr %arguments, i64 %tasks, ptr %workspace) {
entry:
  %undone = getelementptr i64, ptr %board, i64 1
  %kernel.at = getelementptr i64, ptr %board, i64 2
  %arguments.at = getelementptr i64, ptr %board, i64 3
  %busy = getelementptr i64, ptr %board, i64 4
  %back = getelementptr i64, ptr %board, i64 6
  %front = alloca i64
  %several = icmp sgt i64 %tasks, 1
  br i1 %several, label %lock, label %alone
lock:
  %was = atomicrmw xchg ptr %busy, i64 1 acquire
  %free = icmp eq i64 %was, 0
  br i1 %free, label %post, label %alone
post:
  %last = sub i64 %tasks, 1
  store i64 0, ptr %front
  store i64 %last, ptr %back
  store ptr %kernel, ptr %kernel.at
  store ptr %arguments, ptr %arguments.at
  store atomic i64 %tasks, ptr %undone monotonic, align 8
  store atomic i64 %tasks, ptr %board release, align 8
  br label %join
join:
  %found = call i1 @take(ptr %board, ptr %workspace, ptr %front, i64 1)
  br i1 %found, label %join, label %check
check:
  %left = load atomic i64, ptr %undone acquire, align 8
  %finished = icmp eq i64 %left, 0
  br i1 %finished, label %unlock, label %wait
wait:
  %ignored = call i32 @yield_processor()
  br label %check
unlock:
  store atomic i64 0, ptr %busy release, align 8
  ret void
alone:
  %task = phi i64 [0, %entry], [0, %lock], [%next, %alone]
  call void %kernel(ptr %arguments, i64 %task, ptr %workspace)
  %next = add i64 %task, 1
  %more = icmp slt i64 %next, %tasks
  br i1 %more, label %alone, label %end
end:
  ret void
}

; Workers stay awake while the sum of these changes is above zero.
define void @want(ptr %board, i64 %change) {
  %wanted.at = getelementptr i64, ptr %board, i64 5
  %before = atomicrmw add ptr %wanted.at, i64 %change monotonic
  ret void
}
