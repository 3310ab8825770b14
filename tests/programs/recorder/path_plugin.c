/* A frame of ROOM bytes between a caller and its function. Two sizes give code of equal length. */
void call_through(void (*function)(void))
{
    volatile char room[ROOM];

    room[0] = 0;
    function();
    room[1] = 0;
}
