/* Type signatures depend on the flattened sequence alone, not on how it was put together. */
#include "unit.h"

#include "interpose/objects/signature.h"

#define INT mg_signature_basic(0x404, 1, 0)
#define FLOAT mg_signature_basic(0x604, 2, 0)

static uint32_t hash(struct mg_signature signature, uint64_t times)
{
    return mg_signature_hash(&signature, times);
}

TEST(grouping_does_not_matter)
{
    struct mg_signature pair = mg_signature_join(INT, FLOAT);
    struct mg_signature shifted = mg_signature_join(
        INT, mg_signature_join(mg_signature_repeat(mg_signature_join(FLOAT, INT), 999), FLOAT));

    assert_int_equal(hash(INT, 12), hash(mg_signature_repeat(INT, 4), 3));
    assert_int_equal(hash(INT, 2), hash(mg_signature_join(INT, INT), 1));
    assert_int_equal(hash(pair, 1000), hash(shifted, 1));
}

TEST(type_order_and_length_matter)
{
    assert_int_not_equal(hash(INT, 4), hash(FLOAT, 4));
    assert_int_not_equal(hash(INT, 4), hash(INT, 5));
    assert_int_not_equal(hash(mg_signature_join(INT, FLOAT), 3),
                         hash(mg_signature_join(FLOAT, INT), 3));
}

TEST(all_empty_signatures_are_equal)
{
    struct mg_signature bytes = mg_signature_basic(0x101, 3, MG_OP_UNTYPED);

    assert_int_equal(hash(INT, 0), 0);
    assert_int_equal(hash(mg_signature_join(INT, FLOAT), 0), 0);
    assert_int_equal(hash(MG_SIGNATURE_EMPTY, 7), 0);
    assert_int_equal(mg_signature_join(INT, mg_signature_repeat(bytes, 0)).flags, 0);
    assert_int_equal(mg_signature_join(INT, bytes).flags, MG_OP_UNTYPED);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(grouping_does_not_matter),
        cmocka_unit_test(type_order_and_length_matter),
        cmocka_unit_test(all_empty_signatures_are_equal),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
