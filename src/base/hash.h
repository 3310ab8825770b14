/* Non-cryptographic 64-bit hashing. Any context, signal handlers included.

   Communicator and location ids are built from these and stored in snapshots, and hosts compare
   them with each other, so the results must never change. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#define MG_HASH_MULTIPLIER UINT64_C(0x9e3779b97f4a7c15)

static inline uint64_t mg_hash_word(uint64_t word)
{
    word = (word ^ (word >> 32)) * MG_HASH_MULTIPLIER;
    word = (word ^ (word >> 29)) * MG_HASH_MULTIPLIER;
    return word ^ (word >> 32);
}

/* Order matters: extending a by b differs from extending b by a. */
static inline uint64_t mg_hash_extend(uint64_t hash, uint64_t word)
{
    return mg_hash_word((hash + 1) * MG_HASH_MULTIPLIER + word);
}

static inline uint64_t mg_hash_bytes(uint64_t hash, const void *bytes, size_t length)
{
    for (size_t i = 0; i < length; i++)
        hash = mg_hash_extend(hash, ((const unsigned char *)bytes)[i]);
    return hash;
}
