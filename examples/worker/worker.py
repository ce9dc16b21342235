"""Serves the calls in /queue:words.  Usage: STEMMA_TOKEN=... python3 worker.py [HOST:PORT]"""
import json
import os
import sys
import threading

import stomp


class Worker(stomp.ConnectionListener):
    def __init__(self, connection):
        self.connection = connection
        self.gone = threading.Event()

    def on_message(self, frame):
        try:
            reply = {"words": len(json.loads(frame.body)["text"].split())}
        except (AttributeError, KeyError, TypeError, ValueError):
            # It is tried again later, and in the end the caller gets an error.
            self.connection.nack(frame.headers["ack"])
            return
        if "reply-to" in frame.headers:
            self.connection.send(frame.headers["reply-to"], json.dumps(reply))
        self.connection.ack(frame.headers["ack"])

    def on_error(self, frame):
        print(frame.headers["message"], file=sys.stderr)

    def on_disconnected(self):
        self.gone.set()


host, port = (sys.argv[1] if len(sys.argv) > 1 else "127.0.0.1:61613").rsplit(":", 1)
connection = stomp.Connection12([(host, int(port))], heartbeats=(10000, 10000))
worker = Worker(connection)
connection.set_listener("worker", worker)
connection.connect("worker", os.environ["STEMMA_TOKEN"], wait=True)
connection.subscribe("/queue/words", id="words", ack="client-individual", headers={"prefetch": 10})
worker.gone.wait()
sys.exit("the connection has ended")  # What was not finished has gone back to the queue.
