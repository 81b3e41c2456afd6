"""Touchline inside Airflow. No other part of the package imports Airflow."""
