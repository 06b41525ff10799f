// A planet's distance from its sun, in semi-major axes. Kepler's equation has no closed form, so this iterates.
fn orbit(mean_anomaly: f32, eccentricity: f32) -> f32 {
    var anomaly = 3.14159265;
    var change = 1.0;
    while abs(change) > 1e-4 {
        change = (anomaly - eccentricity * sin(anomaly) - mean_anomaly) / (1.0 - eccentricity * cos(anomaly));
        anomaly -= change;
    }
    return 1.0 - eccentricity * cos(anomaly);
}
