# The compiler must not take these functions for libc's, nor turn one into another.
target_compile_options(mg_malloc_guard PRIVATE -fno-builtin-malloc -fno-builtin-calloc
                       -fno-builtin-realloc -fno-builtin-free)

# AddressSanitizer follows frame pointers through the slow path to find who allocated a block.
set_source_files_properties(malloc_guard/serve.c PROPERTIES COMPILE_OPTIONS -fno-omit-frame-pointer)

# Its jumps to the next allocator must be jumps in every kind of build.
set_source_files_properties(malloc_guard/family.c PROPERTIES COMPILE_OPTIONS -O2)
