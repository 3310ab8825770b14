# The compiler must not take these functions for libc's, nor turn one into another. AddressSanitizer
# follows frame pointers through them to find who allocated a block.
target_compile_options(mg_malloc_guard PRIVATE -fno-builtin-malloc -fno-builtin-calloc
                       -fno-builtin-realloc -fno-builtin-free -fno-omit-frame-pointer)
