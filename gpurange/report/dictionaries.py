"""The descriptions behind the `to_dict` methods. They are registered apart, so listing faces loads no recogniser."""

from gpurange.common.presentation import as_dict
from gpurange.recognition.detection import Detection, Evidence
from gpurange.report.descriptions import DETECTION, EVIDENCE

as_dict.register(Detection, DETECTION.to_dict)
as_dict.register(Evidence, EVIDENCE.to_dict)
