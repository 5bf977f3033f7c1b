import pytest
from lamina.runtime.system.topology import cpus_by_node, usable_cores

CPUS = list(range(8))


def machine(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(f"{text}\n")
    return root


@pytest.mark.parametrize(
    ("files", "cores"),
    [
        ({}, 8),
        ({"proc/self/cgroup": "0::/", "sys/fs/cgroup/cpu.max": "max 100000"}, 8),
        ({"proc/self/cgroup": "0::/", "sys/fs/cgroup/cpu.max": "250000 100000"}, 3),
        ({"proc/self/cgroup": "0::/", "sys/fs/cgroup/cpu.max": "1000 100000"}, 1),
        (
            {
                "proc/self/cgroup": "0::/pod/task",
                "sys/fs/cgroup/pod/cpu.max": "200000 100000",
                "sys/fs/cgroup/pod/task/cpu.max": "600000 100000",
            },
            2,
        ),
        (
            {
                "proc/self/cgroup": "3:cpuset:/\n2:cpu,cpuacct:/docker/1",
                "sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us": 400000,
                "sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us": 100000,
            },
            4,
        ),
        (
            {
                "proc/self/cgroup": "1:cpu:/",
                "sys/fs/cgroup/cpu/cpu.cfs_quota_us": -1,
                "sys/fs/cgroup/cpu/cpu.cfs_period_us": 100000,
            },
            8,
        ),
    ],
)
def test_the_tightest_quota_limits_the_cores(tmp_path, files, cores):
    assert usable_cores(CPUS, machine(tmp_path, files)) == cores


def test_hardware_threads_of_one_core_count_once(tmp_path):
    name = "sys/devices/system/cpu/cpu{}/topology/thread_siblings_list"
    root = machine(tmp_path, {name.format(cpu): f"{cpu % 4},{cpu % 4 + 4}" for cpu in CPUS})
    assert [usable_cores(cpus, root) for cpus in (CPUS, [0, 1, 2], [0, 4])] == [4, 3, 1]


def test_nodes_keep_to_the_allowed_cpus(tmp_path):
    name = "sys/devices/system/node/node{}/cpulist"
    root = machine(tmp_path, {name.format(0): "0-1,4-5", name.format(1): "2-3,6-7"})
    assert cpus_by_node([0, 1, 2, 5, 7], 2, root) == [[0, 1, 5], [2, 7]]
    assert cpus_by_node(CPUS, 4, root) == [[0, 1], [4, 5], [2, 3], [6, 7]]
    assert cpus_by_node([3], 2, root) == [[3], [3]]
