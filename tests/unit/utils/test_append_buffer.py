import numpy as np

from stationcast.utils.append_buffer import extend_time_axis


def test_only_first_extension_of_an_array_shares_its_buffer():
    base = extend_time_axis(np.ones((2, 3, 1)), 4)
    first, second = extend_time_axis(base, 5), extend_time_axis(base, 5)
    assert np.shares_memory(first, base)
    assert not np.shares_memory(second, base)
    assert (second[:, :3] == 1).all()


def test_number_of_copies_is_small_over_many_appends():
    array = np.zeros((1, 10_000, 1))
    copy_count = 0
    for row_count in range(10_001, 11_000):
        extended = extend_time_axis(array, row_count)
        copy_count += not np.may_share_memory(extended, array)
        array = extended
    assert copy_count <= 2
