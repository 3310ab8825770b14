/* Packs and unpacks the sections of a snapshot file. Monitor or offline.

   A section is four LEB128 numbers (tag, item count, item bytes, payload bytes) and the payload.
   For each eight 32-bit words of the array the payload has a mask byte, and then those words whose
   bit is set because they differ from the image. No payload at all repeats the image. */
#include "snapshot/file/sections.h"

#include "base/hash.h"

enum { WORD_BYTES = sizeof(uint32_t), GROUP_WORDS = 8, MOST_NUMBER_BYTES = 5 };

static const char malformed[] = "is damaged: a section is malformed";

static size_t groups_in(size_t bytes)
{
    return (bytes + GROUP_WORDS * WORD_BYTES - 1) / (GROUP_WORDS * WORD_BYTES);
}

/* Returns whether the image had that shape already. */
static bool reshape(struct mg_arena *arena, struct mg_section_image *image, size_t count,
                    size_t item_bytes)
{
    size_t old_bytes = image->count * image->item_bytes, bytes = count * item_bytes;
    size_t words = groups_in(bytes) * GROUP_WORDS;

    if (image->count == count && image->item_bytes == item_bytes)
        return true;
    if (words > image->capacity) {
        uint32_t *larger = MG_NEW(arena, uint32_t, 2 * words);
        if (old_bytes > 0)
            memcpy(larger, image->words, old_bytes);
        image->words = larger;
        image->capacity = 2 * words;
    } else if (bytes < old_bytes) {
        memset((char *)image->words + bytes, 0, old_bytes - bytes);
    }
    image->count = count;
    image->item_bytes = item_bytes;
    return false;
}

static uint8_t *make_room(struct mg_section_writer *writer, size_t bytes)
{
    if (writer->body.count + bytes > writer->body.capacity) {
        writer->body.capacity = 2 * (writer->body.count + bytes);
        uint8_t *larger = MG_NEW(&writer->arena, uint8_t, writer->body.capacity);
        if (writer->body.count > 0)
            memcpy(larger, writer->body.items, writer->body.count);
        writer->body.items = larger;
    }
    return writer->body.items + writer->body.count;
}

static uint8_t *put_number(uint8_t *out, size_t number)
{
    for (; number >= 0x80; number >>= 7)
        *out++ = (uint8_t)(number | 0x80);
    *out++ = (uint8_t)number;
    return out;
}

/* Brings the image up to date, and returns the size of the payload. */
static size_t pack(uint8_t *payload, uint32_t *image, const char *array, size_t bytes)
{
    uint8_t *out = payload;

    for (size_t at = 0; at < bytes; at += GROUP_WORDS * WORD_BYTES, image += GROUP_WORDS) {
        uint32_t group[GROUP_WORDS] = { 0 };
        uint8_t *mask = out++;

        memcpy(group, array + at, bytes - at < sizeof group ? bytes - at : sizeof group);
        *mask = 0;
        for (size_t i = 0; i < GROUP_WORDS; i++) {
            if (group[i] == image[i])
                continue;
            image[i] = group[i];
            *mask |= 1U << i;
            memcpy(out, &group[i], WORD_BYTES);
            out += WORD_BYTES;
        }
    }
    return (size_t)(out - payload);
}

void mg_section_write(struct mg_section_writer *writer, unsigned tag, const void *items,
                      size_t count, size_t item_bytes)
{
    struct mg_section_image *image = &writer->images[tag];

    if (count == 0)
        return;
    if (count > MG_SNAPSHOT_MOST_ITEMS)
        count = MG_SNAPSHOT_MOST_ITEMS;
    if (count > MG_SNAPSHOT_MOST_SECTION_BYTES / item_bytes)
        count = MG_SNAPSHOT_MOST_SECTION_BYTES / item_bytes;

    size_t bytes = count * item_bytes, head_room = 4 * (size_t)MOST_NUMBER_BYTES;
    uint8_t *out = make_room(writer, head_room + groups_in(bytes) * (1 + GROUP_WORDS * WORD_BYTES));
    uint8_t *payload = out + head_room;
    bool repeated = reshape(&writer->arena, image, count, item_bytes) &&
                    memcmp(image->words, items, bytes) == 0;
    size_t payload_bytes = repeated ? 0 : pack(payload, image->words, items, bytes);

    out =
        put_number(put_number(put_number(put_number(out, tag), count), item_bytes), payload_bytes);
    memmove(out, payload, payload_bytes);
    writer->body.count = (size_t)(out + payload_bytes - writer->body.items);
}

static bool take_number(struct mg_section_reader *reader, size_t *number)
{
    *number = 0;
    for (unsigned i = 0; i < MOST_NUMBER_BYTES && reader->at < reader->end; i++) {
        uint8_t byte = *reader->at++;
        *number |= (size_t)(byte & 0x7f) << 7 * i;
        if (byte < 0x80)
            return true;
    }
    return false;
}

static bool unpack(uint32_t *image, size_t bytes, const uint8_t *payload, const uint8_t *end)
{
    size_t groups = groups_in(bytes);

    for (size_t group = 0; group < groups; group++) {
        if (payload == end)
            return false;
        for (unsigned mask = *payload++; mask != 0; mask &= mask - 1) {
            if (end - payload < WORD_BYTES)
                return false;
            memcpy(&image[group * GROUP_WORDS + (size_t)__builtin_ctz(mask)], payload, WORD_BYTES);
            payload += WORD_BYTES;
        }
    }
    memset((char *)image + bytes, 0, groups * GROUP_WORDS * WORD_BYTES - bytes);
    return payload == end;
}

const char *mg_section_read(struct mg_section_reader *reader, struct mg_section *section)
{
    size_t tag, count, item_bytes, payload_bytes;

    if (!take_number(reader, &tag) || !take_number(reader, &count) ||
        !take_number(reader, &item_bytes) || !take_number(reader, &payload_bytes) ||
        payload_bytes > (size_t)(reader->end - reader->at))
        return malformed;

    const uint8_t *payload = reader->at;
    reader->at += payload_bytes;
    *section = (struct mg_section){ 0 };
    if (tag >= mg_section_count || !mg_sections[tag].shape)
        return NULL;
    if (count > MG_SNAPSHOT_MOST_ITEMS || count * item_bytes > MG_SNAPSHOT_MOST_SECTION_BYTES)
        return "is damaged: a section exceeds the format's limits";

    struct mg_section_image *image = &reader->images[tag];
    bool repeated = payload_bytes == 0 && image->count == count && image->item_bytes == item_bytes;
    if (count * item_bytes == 0 || (!repeated && payload_bytes < groups_in(count * item_bytes)))
        return malformed;
    if (!repeated) {
        reshape(&reader->arena, image, count, item_bytes);
        if (!unpack(image->words, count * item_bytes, payload, reader->at))
            return malformed;
    }
    *section = (struct mg_section){ (unsigned)tag, count, item_bytes, image->words, repeated };
    return NULL;
}

void mg_section_copy(const struct mg_section *section, void *items, size_t count, size_t item_bytes)
{
    size_t common = item_bytes < section->item_bytes ? item_bytes : section->item_bytes;

    if (item_bytes == section->item_bytes) {
        memcpy(items, section->items, count * item_bytes);
        return;
    }
    for (size_t i = 0; i < count; i++)
        memcpy((char *)items + i * item_bytes,
               (const char *)section->items + i * section->item_bytes, common);
}

uint64_t mg_snapshot_checksum(const void *body, size_t bytes)
{
    const char *at = body;
    uint64_t sum = bytes, word;

    for (; bytes >= sizeof word; at += sizeof word, bytes -= sizeof word) {
        memcpy(&word, at, sizeof word);
        sum = mg_hash_extend(sum, word);
    }
    return mg_hash_bytes(sum, at, bytes);
}
