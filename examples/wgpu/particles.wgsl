// Particles that orbit the middle of the picture.

struct Particle { position: vec2f, velocity: vec2f }

@group(0) @binding(0) var<storage, read_write> particles: array<Particle>;

const STEP = 0.01;

@compute @workgroup_size(64)
fn attract(@builtin(global_invocation_id) id: vec3u) {
    var particle = particles[id.x];
    if all(particle.position == vec2f()) {
        let angle = f32(id.x);
        particle.position = vec2f(cos(angle), sin(angle)) * (0.2 + 0.7 * fract(angle * 0.618));
        particle.velocity = vec2f(-particle.position.y, particle.position.x);
    }
    particle.velocity -= particle.position * STEP;
    particles[id.x] = particle;
}

@compute @workgroup_size(64)
fn advance(@builtin(global_invocation_id) id: vec3u) {
    particles[id.x].position += particles[id.x].velocity * STEP;
}

@vertex
fn place(@location(0) position: vec2f) -> @builtin(position) vec4f {
    return vec4f(position, 0.0, 1.0);
}

@fragment
fn shade() -> @location(0) vec4f {
    return vec4f(1.0);
}
