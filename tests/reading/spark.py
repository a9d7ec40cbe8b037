"""Runs statements of SQL in a local Spark, and prints the rows of the last as JSON."""

import json
import os
import sys

from pyspark.sql import SparkSession

os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
spark = (
    SparkSession.builder.master("local[2]")
    .config("spark.ui.enabled", "false")
    .config("spark.sql.shuffle.partitions", "2")
    .config("spark.sql.files.openCostInBytes", "0")
    .getOrCreate()
)
for statement in sys.argv[1].split(";"):
    result = spark.sql(statement)
print(json.dumps([row.asDict() for row in result.collect()]))
spark.stop()
