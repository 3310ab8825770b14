/* Makes a launcher hand the library and its settings to every host. Runs before main, in every
   process that has the library preloaded. */
#pragma once

/* Costs a few string comparisons unless the process is a launcher. Keeps errno. */
void mg_launcher_env_arrange(int argc, char **argv);
