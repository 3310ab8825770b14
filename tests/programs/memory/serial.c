/* Correct, and no MPI program: allocates past any small budget, and handles a refusal. */
#include "room.h"

int main(void)
{
    REQUIRE(malloc(64 * MIB));
    leave_room(RLIMIT_AS, 64 * MIB);
    REQUIRE(!malloc(GIB));
    puts("OK");
    return 0;
}
