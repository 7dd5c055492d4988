"""Drives a server with the real yarn-api-client. tests/product/reservations.rs runs this.

The server has an empty queue `batch` with eight slots of 1 GiB and one vcore.
"""

import sys
import time

from yarn_api_client import ResourceManager
from yarn_api_client.errors import APIError

HOUR = 3_600_000
ARRIVAL = int(time.time()) * 1000 + HOUR


def stage(containers, minutes):
    return {
        "capability": {"memory": 1024, "vCores": 1},
        "num-containers": containers,
        "min-concurrency": containers,
        "duration": minutes * 60_000,
    }


def request(reservation, stages, period=0):
    definition = {
        "arrival": ARRIVAL,
        "deadline": ARRIVAL + HOUR,
        "reservation-name": "etl",
        "recurrence-expression": str(period),
        "reservation-requests": {
            "reservation-request-interpreter": 3,
            "reservation-request": stages,
        },
    }
    return {"queue": "batch", "reservation-id": reservation, "reservation-definition": definition}


def refused(call, argument):
    try:
        call(argument)
    except APIError as error:
        return "400" in str(error) and "BadRequestException" in str(error)
    return False


def vcores(manager, reservation):
    listing = manager.cluster_reservations(
        queue="batch", reservation_id=reservation, include_resource_allocations=True
    )
    allocations = listing.data["reservations"]["resource-allocations"]
    return [int(allocation["resource"]["vCores"]) for allocation in allocations]


manager = ResourceManager([sys.argv[1]])
assert manager.cluster_information().data["clusterInfo"]["haState"] == "ACTIVE"
assert manager.cluster_metrics().data["clusterMetrics"]["totalMB"] == 8192
assert len(manager.cluster_nodes(states=["RUNNING"]).data["nodes"]["node"]) == 2
assert manager.cluster_node("worker-1").data["node"]["availMemoryMB"] == 4096
assert manager.cluster_scheduler_queue("batch")["absoluteCapacity"] == 100
assert manager.cluster_applications(states=["RUNNING"]).data == {"apps": {}}

first, second = (manager.cluster_new_reservation().data["reservation-id"] for _ in range(2))
manager.cluster_submit_reservation(request(first, [stage(6, 30), stage(2, 20)], period=24 * HOUR))
assert vcores(manager, first) == [6, 2, 0]
assert refused(manager.cluster_submit_reservation, request(second, [stage(3, 60)]))
manager.cluster_submit_reservation(request(second, [stage(2, 60)]))
assert len(manager.cluster_reservations(queue="batch").data["reservations"]) == 2

assert refused(manager.cluster_update_reservation, request(first, [stage(7, 30)]))
assert vcores(manager, first) == [6, 2, 0]
manager.cluster_update_reservation(request(first, [stage(4, 30)]))
assert vcores(manager, first) == [4, 0]

manager.cluster_delete_reservation(first)
assert refused(manager.cluster_delete_reservation, first)
assert manager.cluster_reservations(queue="batch").data["reservations"]["reservation-id"] == second
