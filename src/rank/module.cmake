# The compiler's search for call frame information is linked in privately, so that it shares no
# lock with the program's own copy.
target_link_options(mg_rank INTERFACE -static-libgcc)
