"""Read a running graph's results from another program: python subscribe.py OUT

OUT is the graph's results folder, its launch file, or its coordinator's address.
"""

import sys

from contourflow.client import Client

with Client(sys.argv[1]) as client:
    for record in client.records():
        for each in record["objects"]:
            print(record["frame"], each["id"], each["status"], each["centroid"], flush=True)
        for event in record.get("events", []):
            print(record["frame"], event, flush=True)
