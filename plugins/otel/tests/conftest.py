import pytest
from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter


class Sdk:
    """The real SDK, recording in memory."""

    def __init__(self):
        self._exporter, self._reader = InMemorySpanExporter(), InMemoryMetricReader()
        self.tracers = TracerProvider(shutdown_on_exit=False)
        self.tracers.add_span_processor(SimpleSpanProcessor(self._exporter))
        self.tracer = self.tracers.get_tracer("host")
        meters = MeterProvider([self._reader], shutdown_on_exit=False)
        self.option = {"tracer_provider": self.tracers, "meter_provider": meters}
        self.with_content = self.option | {"content": True}

    def spans(self, start=""):
        return [span for span in self._exporter.get_finished_spans() if span.name.startswith(start)]

    def paths(self):
        by_id = {span.context.span_id: span for span in self.spans()}

        def path(span):
            return f"{path(by_id[span.parent.span_id])} > {span.name}" if span.parent else span.name

        return sorted(map(path, self.spans()))

    def points(self, name):
        data = self._reader.get_metrics_data()
        found = data.resource_metrics[0].scope_metrics[0].metrics if data else []
        return [point for each in found if each.name == name for point in each.data.data_points]

    def everything(self):
        return "".join(span.to_json() for span in self.spans())


@pytest.fixture
def sdk():
    return Sdk()
