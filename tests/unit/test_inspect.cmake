# Its children are what it inspects. Unoptimised code is the hard case: it needs the frame pointer.
target_compile_options(test_inspect PRIVATE -g -O0 -fno-sanitize=all)
