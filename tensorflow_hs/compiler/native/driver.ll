; Walks a table of rows. driver.py says what they mean.

; The table starts with the addresses of `share` and `want`, the number of registers, and the sizes that vary. The first
; array of the tuple is scratch memory, which starts with the registers, the address of those sizes, and the arguments.
define i64 @run(ptr %board, ptr %workspace, i64 %workers, ptr %table, ptr %tuple, i64 %arrays, i64 %start) {
entry:
  %share = load ptr, ptr %table
  %want.at = getelementptr i64, ptr %table, i64 1
  %want = load ptr, ptr %want.at
  %count.at = getelementptr i64, ptr %table, i64 2
  %registers.count = load i64, ptr %count.at
  %sizes = getelementptr i64, ptr %table, i64 3
  %items = getelementptr i8, ptr %tuple, i64 TUPLE_ITEMS
  %scratch = load ptr, ptr %items
  %registers.at = getelementptr i8, ptr %scratch, i64 ARRAY_DATA
  %registers = load ptr, ptr %registers.at
  %sizes.at = getelementptr i64, ptr %registers, i64 %registers.count
  %arguments = getelementptr i64, ptr %sizes.at, i64 1
  store i64 0, ptr %registers
  store ptr %sizes, ptr %sizes.at
  call void %want(ptr %board, i64 %workers)
  br label %address
address:
  %n = phi i64 [0, %entry], [%n.next, %address]
  %array.at = getelementptr ptr, ptr %items, i64 %n
  %array = load ptr, ptr %array.at
  %data.at = getelementptr i8, ptr %array, i64 ARRAY_DATA
  %data = load i64, ptr %data.at
  %n.next = add i64 %n, 1
  %register.at = getelementptr i64, ptr %registers, i64 %n.next
  store i64 %data, ptr %register.at
  %more.arrays = icmp slt i64 %n.next, %arrays
  br i1 %more.arrays, label %address, label %round
round:
  %first = phi i64 [%start, %address], [%number, %repeat]
  %fuel = phi i64 [FUEL, %address], [%fuel.left, %repeat]
  br label %read
read:
  %place = phi i64 [%first, %round], [%after, %next], [%number, %jump]
  %row = getelementptr i64, ptr %table, i64 %place
  %number.at = getelementptr i64, ptr %row, i64 1
  %pairs.at = getelementptr i64, ptr %row, i64 2
  %action = load i64, ptr %row
  %number = load i64, ptr %number.at
  %pairs = load i64, ptr %pairs.at
  %first.pair = add i64 %place, 3
  br label %resolve
resolve:
  %i = phi i64 [0, %read], [%i.next, %resolve]
  %pair = phi i64 [%first.pair, %read], [%after, %resolve]
  %which.at = getelementptr i64, ptr %table, i64 %pair
  %offset.at = getelementptr i64, ptr %which.at, i64 1
  %which = load i64, ptr %which.at
  %offset = load i64, ptr %offset.at
  %base.at = getelementptr i64, ptr %registers, i64 %which
  %base = load i64, ptr %base.at
  %argument = add i64 %base, %offset
  %argument.at = getelementptr i64, ptr %arguments, i64 %i
  store i64 %argument, ptr %argument.at
  %after = add i64 %pair, 2
  %i.next = add i64 %i, 1
  %more.pairs = icmp slt i64 %i.next, %pairs
  br i1 %more.pairs, label %resolve, label %choose
choose:
  %is.kernel = icmp ugt i64 %action, 6
  br i1 %is.kernel, label %launch, label %act
launch:
  %kernel = inttoptr i64 %action to ptr
  %is.one = icmp eq i64 %number, 1
  br i1 %is.one, label %alone, label %shared
alone:
  call void %kernel(ptr %arguments, i64 0, ptr %workspace)
  br label %next
shared:
  call void %share(ptr %board, ptr %kernel, ptr %arguments, i64 %number, ptr %workspace)
  br label %next
act:
  switch i64 %action, label %end [
    i64 1, label %move
    i64 2, label %if.zero
    i64 3, label %unless
    i64 4, label %repeat
    i64 5, label %check
    i64 6, label %copy
  ]
move:
  %m = phi i64 [0, %act], [%m.next, %move]
  %from = getelementptr i64, ptr %arguments, i64 %m
  %moved = load volatile i64, ptr %from
  %target = add i64 %number, %m
  %to = getelementptr i64, ptr %registers, i64 %target
  store i64 %moved, ptr %to
  %m.next = add i64 %m, 1
  %more.moves = icmp slt i64 %m.next, %pairs
  br i1 %more.moves, label %move, label %next
if.zero:
  %is.zero = icmp eq i64 %argument, 0
  br i1 %is.zero, label %jump, label %next
unless:
  %truth.at = inttoptr i64 %argument to ptr
  %truth = load i8, ptr %truth.at
  %is.false = icmp eq i8 %truth, 0
  br i1 %is.false, label %jump, label %next
repeat:
  %fuel.left = sub i64 %fuel, %argument
  %goes.on = icmp sgt i64 %fuel.left, 0
  br i1 %goes.on, label %round, label %end
check:
  %passed.at = load ptr, ptr %arguments
  %passed = load i8, ptr %passed.at
  %failed = icmp eq i8 %passed, 0
  br i1 %failed, label %end, label %next
copy:
  %into = load ptr, ptr %arguments
  %source = inttoptr i64 %argument to ptr
  call void @llvm.memcpy.p0.p0.i64(ptr %into, ptr %source, i64 %number, i1 false)
  br label %next
jump:
  br label %read
next:
  br label %read
end:
  %fewer = sub i64 0, %workers
  call void %want(ptr %board, i64 %fewer)
  ret i64 %number
}

declare void @llvm.memcpy.p0.p0.i64(ptr, ptr, i64, i1)
