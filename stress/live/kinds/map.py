"""Writes each step's number to every page of a shared map, first to last. It answers as writer-process.js does."""
import json, mmap, os, select, sys, time

with open(os.path.join(sys.argv[1], "pages"), "r+b") as file:
    words = memoryview(mmap.mmap(file.fileno(), 0)).cast("I")

steps, gap, last = 0, 0, time.monotonic()
while True:
    is_asked = select.select([0], [], [], 0.002)[0]
    steps += 1
    for word in range(0, len(words), 1024):
        words[word] = steps
    now = time.monotonic()
    gap, last = max(gap, now - last), now
    if is_asked:
        is_over = not os.read(0, 1)
        print(json.dumps({"steps": steps, "gapMs": gap * 1000}), flush=True)
        gap = 0
        if is_over:
            break
