// For a budget of 200 MiB. Gets and frees blocks in each way that the allocator has, and names
// those after which the budget is still whole, and still holds.
#include <mpi.h>

#include <cstdio>
#include <cstdlib>
#include <new>

#define WEAK extern "C" __attribute__((weak))
WEAK void free_sized(void *, size_t) noexcept;
WEAK void free_aligned_sized(void *, size_t, size_t) noexcept;
WEAK void *mallocx(size_t, int);
WEAK void *rallocx(void *, size_t, int);
WEAK void sdallocx(void *, size_t, int);
WEAK void *tc_malloc(size_t);
WEAK void tc_free_sized(void *, size_t);

static const size_t BYTES = 128 << 20;

template <class Get, class Free> static void check(const char *name, Get get, Free release)
{
    for (int round = 0; round < 3; round++) {
        void *volatile block = get(), *volatile second = get();
        if (!block || second)
            return (void)std::printf("WRONG:%s ", name);
        release(block);
    }
    std::printf("%s ", name);
}

static void *plain()
{
    return std::malloc(BYTES);
}

static void *by_new()
{
    try {
        return operator new(BYTES);
    } catch (const std::bad_alloc &) {
        return nullptr;
    }
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    if (free_sized)
        check("free_sized", plain, [](void *block) { free_sized(block, BYTES); });
    if (free_aligned_sized)
        check("free_aligned_sized", plain,
              [](void *block) { free_aligned_sized(block, 8, BYTES); });
    if (sdallocx)
        check("sdallocx", plain, [](void *block) { sdallocx(block, BYTES, 0); });
    if (mallocx)
        check(
            "mallocx", [] { return rallocx(mallocx(8, 0), BYTES, 0); }, std::free);
    if (tc_malloc)
        check(
            "tc_malloc", [] { return tc_malloc(BYTES); }, std::free);
    if (tc_free_sized)
        check("tc_free_sized", plain, [](void *block) { tc_free_sized(block, BYTES); });
    check("new", by_new, [](void *block) { operator delete(block, BYTES); });
    return MPI_Finalize();
}
