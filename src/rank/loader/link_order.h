/* The front library's name, which it hides from AddressSanitizer for a moment. Any context. */
#pragma once

/* Takes a module's name as the loader shows it, and returns the one that it has for good. */
const char *mg_link_order_lasting_name(const char *name);
