"""What may be kept, and by whom: redaction, the capture policy and tombstones."""
