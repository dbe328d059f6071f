"""The descriptions behind the `to_dict` methods. They are registered apart, so listing faces loads no recogniser."""

from gpurange.common.presentation import as_dict
from gpurange.inspection.results import Defect, Inspection, Measurement
from gpurange.recognition.detection import Detection, Evidence
from gpurange.report.descriptions import DETECTION, EVIDENCE
from gpurange.report.inspection_fields import DEFECT, MEASUREMENT, inspected_detection

as_dict.register(Detection, DETECTION.to_dict)
as_dict.register(Inspection, lambda part: inspected_detection().to_dict(part))
as_dict.register(Defect, DEFECT.to_dict)
as_dict.register(Measurement, MEASUREMENT.to_dict)
as_dict.register(Evidence, EVIDENCE.to_dict)
