"""MPIGUARD_SUPPRESS finds a function by its name, whichever compiler made its symbol."""

from test_strict import assert_found_as_marked


def test_procedures_of_every_compiler(jobs, any_mpi):
    app = any_mpi.compile("strict/other_compilers.c")
    names = ["halo::north", "Halo::South", "EAST", "halo::west", "corner", "My_Mp_Init",
             "mesh::Grid::exchange"]
    rules = ",".join(f"invalid-tag@{name}" for name in names)
    job = jobs.run(any_mpi.launch(2, app), check="strict", suppress=rules)
    assert_found_as_marked(job, app)
