"""An OpenTelemetry collector on loopback."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import grpc
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2_grpc as trace_service
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse


class Collector(trace_service.TraceServiceServicer):
    def __init__(self):
        self.spans = []

    def Export(self, request, context):
        scopes = (scope for each in request.resource_spans for scope in each.scope_spans)
        self.spans += [span for scope in scopes for span in scope.spans]
        return ExportTraceServiceResponse()


@contextmanager
def collecting():
    collector, listener = Collector(), grpc.server(ThreadPoolExecutor(1))
    trace_service.add_TraceServiceServicer_to_server(collector, listener)
    collector.url = f"http://127.0.0.1:{listener.add_insecure_port('127.0.0.1:0')}"
    listener.start()
    yield collector
    listener.stop(None)
