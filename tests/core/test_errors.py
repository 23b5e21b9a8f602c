from eegloom.core.errors import format_list


def test_a_long_list_keeps_whole_names_and_counts_the_rest():
    assert format_list(["C3", "Cz"], at_most=2) == "C3, Cz"
    assert format_list(iter(["C3", "Cz", "C4", "Pz"]), at_most=2) == "C3, Cz and 2 more"


def test_a_file_pasted_into_one_name_does_not_flood_the_message():
    listed = format_list(["x" * 100_000, "Cz"])
    assert len(listed) < 400
    assert listed.endswith("x, Cz")
