"""Inspection: pass or fail each recognised part, against its CAD model or good scans, and gauge its dimensions."""
