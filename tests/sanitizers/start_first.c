/* Starts a preloaded sanitizer before any other library's code runs, as a program linked with it
   would. The front library runs earlier than the sanitizer's own constructor. */
void START_SANITIZER(void);

__attribute__((constructor)) static void start(void)
{
    START_SANITIZER();
}
