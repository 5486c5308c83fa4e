"""Prints what HTCondor's own reader finds in some logs.

It also writes each log's events to a numbered file in a directory, as HTCondor does with the option JSON.
"""
import json
import sys

import classad2
import htcondor2

directory, *paths = sys.argv[1:]
logs = []
for number, path in enumerate(paths):
    ads, whole = [], True
    try:
        for event in htcondor2.JobEventLog(path).events(0):
            ads.append(classad2.ClassAd(dict(event)).printJson())
    except htcondor2.HTCondorException:
        whole = False
    copy = f"{directory}/{number}"
    with open(copy, "w") as out:
        out.writelines(ad + "\n" for ad in ads)
    assert len(list(htcondor2.JobEventLog(copy).events(0))) == len(ads), f"it cannot read {path} back as JSON"
    logs.append({"Events": [json.loads(ad) for ad in ads], "Whole": whole})
print(json.dumps(logs))
